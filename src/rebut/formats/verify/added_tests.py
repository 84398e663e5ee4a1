"""Tests that a change only adds. Where they are long, a brief gives their names and not their code.

The names say what the author means and has covered. A hunk that changes or removes a line stays whole.
"""

import re
from collections.abc import Mapping, Sequence

from rebut.core.scope import ScopeFile
from rebut.formats.verify.excerpts import Piece

MOST_SHOWN_TOKENS = 1_000

_TEST_NAME = re.compile(
    r"""\s*(?:(?:\w+\s+)*(?:def|func|fn|fun|function|void)\s+(?P<function>[Tt]est\w*)
    |(?:it|test)(?:\.\w+)?[( ]\s*(?P<quote>["'`])(?P<title>.+?)(?P=quote))""",
    re.VERBOSE,
)


def named_only(files: Sequence[ScopeFile], pieces: Mapping[str, Sequence[Piece]]) -> dict[Piece, list[str]]:
    """The pieces to leave out, with the tests in each. One in which no test is recognised stays."""
    if not any(file.kind == "source" for file in files):
        return {}
    added = {
        piece: names
        for file in files
        if file.kind == "test" and file.diff
        for piece in pieces[file.path]
        if all(row.kind != "removed" for row in piece.rows) and (names := _names(piece))
    }
    return added if sum(piece.tokens for piece in added) > MOST_SHOWN_TOKENS else {}


def _names(piece: Piece) -> list[str]:
    written = (row.text for row in piece.rows if row.kind == "added" or not piece.is_diff)
    found = (_TEST_NAME.match(line[:300]) for line in written)
    return [name["function"] or name["title"] for name in found if name]
