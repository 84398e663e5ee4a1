"""The engine's own look at what the seats claim."""
