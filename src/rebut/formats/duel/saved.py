"""A document as it is saved. An edit changes its own bytes and no others."""

import codecs
import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import diff_bytes, unified_diff
from io import BytesIO
from typing import Self

from rebut.errors import InputError
from rebut.formats.duel.rules.edits import Splice
from rebut.trees.text import encoding_of

_LINE_END = re.compile(r"\r\n|\r|\n")
_BIG_ENDIAN = (codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


@dataclass(frozen=True)
class Saved:
    raw: str
    """With its byte order mark and its own line ends."""
    encoding: str

    @classmethod
    def of(cls, data: bytes, name: str) -> Self:
        # A codec that knows its byte order leaves the mark in the text, so that it is written back.
        encoding = (encoding_of(data) or "utf-8").removesuffix("-sig")
        if encoding in ("utf-16", "utf-32"):
            encoding += "-be" if data.startswith(_BIG_ENDIAN) else "-le"
        saved = cls(data.decode(encoding, errors="replace"), encoding)
        if saved.raw.encode(encoding, errors="replace") != data:
            raise InputError(
                f"{name} is not all valid {encoding}, so an edit would damage it. Save it as UTF-8, "
                "and run this again."
            )
        return saved

    @property
    def data(self) -> bytes:
        return self.raw.encode(self.encoding)

    @property
    def text(self) -> str:
        """As a duel reads it."""
        return _LINE_END.sub("\n", self.raw.lstrip("\ufeff").rstrip("\x1a"))

    @property
    def is_wide(self) -> bool:
        """Tools that apply a patch take such a file for binary."""
        return self.encoding.startswith(("utf-16", "utf-32"))

    def cannot_hold(self, words: str) -> str:
        """The first character that the encoding lacks, if any."""
        try:
            words.encode(self.encoding)
        except UnicodeEncodeError as error:
            return words[error.start]
        return ""

    def edited(self, splices: Iterable[Splice]) -> "Saved":
        """`splices` are placed in `text`."""
        text, raw = self.text, self.raw
        marks = len(raw) - len(raw.lstrip("\ufeff"))
        # Where in `text` each line end stands that takes two characters in `raw`.
        doubled = [end.start() - marks - n for n, end in enumerate(re.finditer("\r\n", raw))]
        for splice in sorted(splices, reverse=True):
            start, end, new = _narrowed(splice, text)
            start, end = (marks + place + bisect_left(doubled, place) for place in (start, end))
            line_end = _LINE_END.search(self.raw, start) or _LINE_END.search(self.raw)
            raw = raw[:start] + new.replace("\n", line_end[0] if line_end else "\n") + raw[end:]
        return Saved(raw, self.encoding)


def patch(old: bytes, new: bytes, path: str) -> bytes:
    """A unified diff for `git apply` or `patch -p1`."""
    # The tab tells `patch` where a name with spaces ends.
    name = path.encode() + b"\t" * (" " in path)
    lines = diff_bytes(unified_diff, list(BytesIO(old)), list(BytesIO(new)), b"a/" + name, b"b/" + name)
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines
    )


def _narrowed(splice: Splice, text: str) -> Splice:
    """Without the text that it leaves as it is, whose line ends may be of several kinds."""
    old, new = text[splice.start : splice.end], splice.new
    head = _common_start(old, new)
    tail = _common_start(old[head:][::-1], new[head:][::-1])
    return Splice(splice.start + head, splice.end - tail, new[head : len(new) - tail])


def _common_start(one: str, other: str) -> int:
    differences = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
