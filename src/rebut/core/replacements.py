"""A small change to a file, as a seat proposes it."""

from rebut.core.model import Model, Text


class Replacement(Model):
    """Put `new` in place of `old`, which stands in the file exactly once."""

    path: Text
    old: str
    new: str


def why_not(replacement: Replacement, text: str) -> str:
    """Why it cannot be applied to this text; empty if it can."""
    old = replacement.old
    if old == replacement.new:
        return "`old` and `new` are the same."
    if not old:
        return "`old` is empty. To insert text, replace a line beside it." if text else ""
    if (first := text.find(old)) < 0:
        return f"`old` is not in {replacement.path}. Copy it exactly, with its indentation."
    if text.find(old, first + 1) >= 0:
        return f"`old` is in {replacement.path} more than once. Add lines around it until it is unique."
    return ""


def applied(replacement: Replacement, text: str) -> str:
    return text.replace(replacement.old, replacement.new, 1)
