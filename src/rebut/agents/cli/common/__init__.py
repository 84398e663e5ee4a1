"""What the agent CLIs share."""
