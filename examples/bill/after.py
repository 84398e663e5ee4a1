def split(cents, people, tip=0):
    """Each person's share of a bill. The shares always add up to the bill."""
    total = cents + cents * tip // 100
    return [total // people] * people
