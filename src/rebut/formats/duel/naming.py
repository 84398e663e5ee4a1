"""A duel's topic, and the names that follow from it."""

import unicodedata
from pathlib import PurePath

from rebut.formats.duel.titles import title
from rebut.text.quoting import one_line

_SLUG_BYTES = 80
MAX_TOPIC_CHARS = 2_000


def infer_topic(text: str, path: str) -> str:
    return one_line(title(text, PurePath(path).suffix.lower())[:MAX_TOPIC_CHARS] or PurePath(path).stem)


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


def gist(claim: str) -> str:
    """What is left of a claim without its case, spacing and punctuation."""
    folded = unicodedata.normalize("NFKC", claim).casefold()
    return "".join(char for char in folded if unicodedata.category(char)[0] not in "PZC")
