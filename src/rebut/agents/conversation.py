"""What an agent that keeps its conversation between turns has already been told."""

from rebut.core.brief import Brief


def parts_seen(last: Brief | None, brief: Brief) -> int:
    """How many of the brief's parts a conversation that answered `last` holds. Zero means: start afresh.

    A conversation that holds anything else must not go on: rulings are independent only because of that.
    """
    return len(last.parts) if last and brief.parts[: len(last.parts)] == last.parts else 0
