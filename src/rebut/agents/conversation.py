"""What an agent that keeps its conversation between turns has already been told."""

from rebut.core.brief import Brief


def parts_seen(last: Brief | None, brief: Brief) -> int:
    """How many of the brief's parts a conversation that answered `last` holds. Zero means: start afresh.

    A conversation that holds anything beyond those parts is dropped, or one ruling could sway the next.
    """
    return len(last.parts) if last and brief.parts[: len(last.parts)] == last.parts else 0
