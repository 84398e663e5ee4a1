"""A pair's scope: globs as `.gitignore` reads them, and `{a,b}` as a shell does."""

import re
from collections.abc import Iterable, Iterator, Sequence

from pathspec import GitIgnoreSpec

_COMMA = re.compile(r"[,\n](?![^{}]*\})")
_BRACES = re.compile(r"\{([^{}]*)\}")


def split(scope: str) -> tuple[str, ...]:
    globs = (glob.strip().removeprefix("./") for glob in _COMMA.split(scope))
    return tuple(expanded for glob in globs if glob for expanded in _expanded(glob))


def matching(globs: Sequence[str], paths: Iterable[str]) -> list[str]:
    """With no globs, every path."""
    if not globs or "." in globs:
        return list(paths)
    return list(filter(GitIgnoreSpec.from_lines(globs).match_file, paths))


def _expanded(glob: str) -> Iterator[str]:
    if not (braces := _BRACES.search(glob)):
        yield glob
        return
    for choice in braces[1].split(","):
        yield from _expanded(glob[: braces.start()] + choice.strip() + glob[braces.end() :])
