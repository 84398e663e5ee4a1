"""Where debates are kept, and who is running them. Nothing here knows what an event means."""
