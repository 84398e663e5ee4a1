"""Long text in pages: a client cuts a long result short, and its model may never learn what was lost."""

from rebut.errors import InputError

PAGE_BYTES = 18_000
"""Codex shows its model about 40,000 bytes of a result, which it has escaped twice by then."""


def page_of(text: str, number: int) -> tuple[str, int]:
    """One page, counted from 1, and how many there are. Joined, the pages are the text."""
    data = text.encode(errors="replace")
    starts = [0]
    while (end := starts[-1] + PAGE_BYTES) < len(data):
        line_start = data.rfind(b"\n", end - PAGE_BYTES // 4, end) + 1
        while data[end] & 0b1100_0000 == 0b1000_0000:  # Inside a character.
            end -= 1
        starts.append(line_start or end)
    if not 1 <= number <= len(starts):
        raise InputError(f"There is no page {number}. Ask for 1 to {len(starts)}.")
    return data[starts[number - 1] : [*starts, len(data)][number]].decode(), len(starts)
