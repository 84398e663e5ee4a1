"""Where debates are kept, and who is running them."""
