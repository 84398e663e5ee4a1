"""The words that every format shares. Pure: no clock, disk, network or model."""
