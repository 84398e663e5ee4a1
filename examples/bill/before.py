def split(cents, people):
    """Each person's share of a bill. The shares always add up to the bill."""
    share, left = divmod(cents, people)
    return [share + (n < left) for n in range(people)]
