"""Reading and writing `.ratchet/`, which other tools and people also write."""
