"""A duel's topic, and the names that follow from it."""

import re
import unicodedata
from itertools import pairwise
from pathlib import PurePath

_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)[ \t]*\n.*?^(?:\1|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_PLAIN_OPENING = re.compile(r"\A\s*?^#{1,6} +([^\W_][^\n\\`*_\[<&#~]*)$", re.MULTILINE)
_SEARCHED_CHARS = 200_000
_SLUG_BYTES = 80
MAX_TOPIC_CHARS = 2_000


def infer_topic(text: str, path: str) -> str:
    # Text pasted from a web page has no-break spaces, even after a `#`.
    heading = _first_heading(text[:_SEARCHED_CHARS].replace("\xa0", " "))
    return heading[:MAX_TOPIC_CHARS] or PurePath(path).stem


def identity(path: str, topic: str) -> str:
    return f"{path}\n{''.join(unicodedata.normalize('NFC', topic).casefold().split())}"


def slug(topic: str) -> str:
    kept: list[str] = []
    for char in unicodedata.normalize("NFKD", topic.lower()):
        is_mark = unicodedata.category(char).startswith("M")
        # A mark on a Latin or Greek letter is an accent; in other scripts it is part of the spelling.
        if not (is_mark and (not kept or kept[-1] < "\u0400")):
            kept.append(char if char.isalnum() or is_mark else " ")
    words = unicodedata.normalize("NFC", "".join(kept)).split()
    return "-".join(words).encode()[:_SLUG_BYTES].decode(errors="ignore").strip("-") or "duel"


def _first_heading(text: str) -> str:
    # Most documents open with a plain heading, which spares loading a parser.
    if plain := _PLAIN_OPENING.match(text):
        return " ".join(plain[1].split())
    from markdown_it import MarkdownIt

    for opening, content in pairwise(MarkdownIt("commonmark").parse(_FRONT_MATTER.sub("", text))):
        if opening.type == "heading_open":
            pieces = (
                " " if piece.type.endswith("break") else piece.content
                for piece in content.children or ()
                if piece.type in ("text", "code_inline", "softbreak", "hardbreak")
            )
            if heading := " ".join("".join(pieces).split()):
                return heading
    return ""
