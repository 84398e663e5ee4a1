"""Whether two claims say the same, for findings that have no runs to compare."""

import re

_ERROR_NAME = re.compile(r"\b(?!AssertionError)\w+(?:Error|Exception)\b")
_FILLER = "also because does from function gives given instead returns than that then this when which with"


def error_names(claim: str) -> set[str]:
    return set(_ERROR_NAME.findall(claim))


def are_alike(one: str, other: str, code: str, share: float) -> bool:
    """Whether over `share` of the shorter one's words are the other's. Any two share the names in `code`."""
    common = _stems(f"{_FILLER} {code}")
    ours, theirs = _stems(one) - common, _stems(other) - common
    is_close = len(ours & theirs) > min(len(ours), len(theirs)) * share
    return one == other or (is_close and error_names(one) == error_names(other))


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"\w{4,}", text.casefold())}
