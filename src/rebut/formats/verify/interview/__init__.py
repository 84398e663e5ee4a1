"""A verify's turns, put together from a small model's answers to narrow questions."""
