"""Editing a text file. An edit changes its own bytes and no others, whatever the encoding and line ends."""

import codecs
import re
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

from rebut.errors import InputError
from rebut.text.decoding import encoding_of, normalized

_BIG_ENDIAN = (codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_NEWLINE = re.compile(r"\r?\n")


class Splice(NamedTuple):
    """`new` in place of the characters from `start` up to `end`."""

    start: int
    end: int
    new: str

    def overlaps(self, other: "Splice") -> bool:
        return self.start < other.end and other.start < self.end


@dataclass(frozen=True)
class TextFile:
    """A file's bytes. Edits are written against `text`, which is what a seat reads."""

    name: str
    data: bytes = b""
    encoding: str = "utf-8"

    @classmethod
    def of(cls, name: str, data: bytes) -> Self:
        if not (encoding := encoding_of(data)):
            raise InputError(f"{name} is not a text file.")
        # A codec that names its byte order leaves the mark in the text, so characters map to bytes.
        encoding = encoding.removesuffix("-sig")
        if encoding in ("utf-16", "utf-32"):
            encoding += "-be" if data.startswith(_BIG_ENDIAN) else "-le"
        try:
            data.decode(encoding)
        except UnicodeError:
            raise InputError(
                f"{name} is not all valid {encoding}, so an edit would damage it. Save it as UTF-8."
            ) from None
        return cls(name, data, encoding)

    @cached_property
    def raw(self) -> str:
        """With its byte order mark and its own line ends."""
        return self.data.decode(self.encoding)

    @cached_property
    def text(self) -> str:
        return normalized(self.raw)

    def lacks(self, text: str) -> str:
        """The first character of `text` that the file's encoding cannot hold, if any."""
        try:
            text.encode(self.encoding)
        except UnicodeEncodeError as error:
            return text[error.start]
        return ""

    def replace(self, old: str, new: str) -> "TextFile":
        """`old` must stand in the text exactly once."""
        if why := why_unfit(old, new, self.text, self.name):
            raise InputError(why)
        start = self.text.index(old)
        return self.splice([Splice(start, start + len(old), new)])

    def rewrite(self, text: str) -> "TextFile":
        """The file with this text. The lines that stay keep their bytes."""
        old, new = (re.findall(r".*\n|.+", side) for side in (self.text, normalized(text)))
        starts = [0, *accumulate(map(len, old))]
        return self.splice(
            Splice(starts[first], starts[last], "".join(new[new_first:new_last]))
            for tag, first, last, new_first, new_last in SequenceMatcher(
                None, old, new, autojunk=False
            ).get_opcodes()
            if tag != "equal"
        )

    def splice(self, splices: Iterable[Splice]) -> "TextFile":
        """`splices` count characters of `text`, and must not overlap."""
        data, raw = self.data, self.raw
        for start, end, new in sorted(map(self._in_raw, splices), reverse=True):
            if lacking := self.lacks(new):
                raise InputError(
                    f"{self.name} is saved as {self.encoding}, which has no {lacking!r}. Save it as UTF-8."
                )
            # A lone CR and an LF that come to stand together would read as one line end.
            if new.endswith("\r") and raw[end:].startswith("\n"):
                new += "\r"
            if self.raw[start - 1 : start] == "\r" and (new + raw[end:]).startswith("\n"):
                new = "\r" + new
            first, last = (len(self.raw[:place].encode(self.encoding)) for place in (start, end))
            data = data[:first] + new.encode(self.encoding) + data[last:]
            raw = raw[:start] + new + raw[end:]
        # In an encoding with shift states, such as ISO-2022, bytes depend on those before them.
        with suppress(UnicodeError):
            if data.decode(self.encoding) == raw:
                return TextFile(self.name, data, self.encoding)
        raise InputError(f"{self.name} is saved as {self.encoding}, and cannot be edited. Save it as UTF-8.")

    def _in_raw(self, splice: Splice) -> Splice:
        """Only the part that differs, placed in `raw`, and with the line end of its neighbours."""
        old, new = self.text[splice.start : splice.end], splice.new.replace("\r\n", "\n")
        head = _common_start(old, new)
        tail = _common_start(old[head:][::-1], new[head:][::-1])
        start, end = (self._raw_place(place) for place in (splice.start + head, splice.end - tail))
        # A lone CR is a line end only in a file that has no other kind.
        newline = _NEWLINE.search(self.raw, start) or _NEWLINE.search(self.raw) or re.search("\r", self.raw)
        return Splice(start, end, new[head : len(new) - tail].replace("\n", newline[0] if newline else "\n"))

    def _raw_place(self, place: int) -> int:
        return self._marks + place + bisect_left(self._crlf_places, place)

    @cached_property
    def _marks(self) -> int:
        return len(self.raw) - len(self.raw.lstrip("\ufeff"))

    @cached_property
    def _crlf_places(self) -> list[int]:
        """Where in `text` each line end stands that takes two characters in `raw`."""
        return [end.start() - self._marks - n for n, end in enumerate(re.finditer("\r\n", self.raw))]


def why_unfit(old: str, new: str, text: str, name: str) -> str:
    """Why `old` cannot be replaced with `new` in this text; empty if it can."""
    if old == new:
        return "`old` and `new` are the same."
    if not old:
        return "`old` is empty. To insert text, replace a line beside it." if text else ""
    if (first := text.find(old)) < 0:
        return f"`old` is not in {name}. Copy it exactly, with its indentation."
    if text.find(old, first + 1) >= 0:
        return f"`old` is in {name} more than once. Add lines around it until it is unique."
    return ""


def _common_start(one: str, other: str) -> int:
    differences = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
