"""moamcp's archive and presets."""
