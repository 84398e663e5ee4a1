"""Reading the document of a duel, from a file or a stream."""

import os
import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from rebut.engine.project import Root
from rebut.errors import InputError
from rebut.formats.duel.titles import READERS
from rebut.text.decoding import MAX_TEXT_BYTES, as_text, read_text
from rebut.text.quoting import printable

Source = str | os.PathLike[str] | IO[bytes] | IO[str]

PIPED_NAME = "stdin"

_PDF = "a PDF file", "`pdftotext -layout {file} {stem}.txt`"
_WORD = "a Word file or another office document", "`pandoc {file} -o {stem}.md`"
_OLD_WORD = "an old Word file", "`soffice --convert-to docx {file} && pandoc {stem}.docx -o {stem}.md`"
_BY_SUFFIX = {".pdf": _PDF, ".doc": _OLD_WORD, ".docx": _WORD, ".odt": _WORD, ".rtf": _WORD}
_BY_SIGNATURE = {b"%PDF-": _PDF, b"\xd0\xcf\x11\xe0": _OLD_WORD, b"PK\x03\x04": _WORD, b"{\\rtf": _WORD}


@dataclass(frozen=True)
class Document:
    text: str
    path: Path | None = None
    """The real path; None for piped text."""

    @property
    def folder(self) -> Path | None:
        return self.path.parent if self.path else None


def read(source: Source, root: Root) -> Document:
    if not isinstance(source, str | os.PathLike):
        return _from_stream(source)
    path = Path(os.path.expanduser(source))  # noqa: PTH111
    if root is not None and not os.path.lexists(path) and os.path.lexists(Path(root, path)):
        path = Path(root, path)
    if os.path.isfile(path):  # noqa: PTH113
        _require_known_kind(path)
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{path} is empty. Write the plan to argue over, then run this again.")
    if printable(str(path := path.resolve())) != str(path):
        raise InputError(f"The name {str(path)!r} is not valid text. Rename the file.")
    return Document(text, path)


def _from_stream(stream: IO[bytes] | IO[str]) -> Document:
    read = stream.read(MAX_TEXT_BYTES + 1)
    data = read.encode(errors="replace") if isinstance(read, str) else read
    _refuse_office_file("The piped input", Path("FILE"), data)
    text = as_text(data, "The piped input")
    if not text.strip():
        raise InputError("The piped input is empty. Pipe in the plan to argue over, or name its file.")
    return Document(text)


def _require_known_kind(path: Path) -> None:
    start = b""
    with suppress(OSError), path.open("rb") as file:  # `read_text` says why a file cannot be read.
        start = file.read(8)
    _refuse_office_file(str(path), path, start)
    if path.suffix.lower() not in READERS:
        raise InputError(
            f"{path} is not Markdown, MDX, reStructuredText, AsciiDoc or plain text ({', '.join(READERS)}). "
            f"To argue over it as plain text, run `rebut duel - < {shlex.quote(str(path))}`."
        )


def _refuse_office_file(name: str, path: Path, data: bytes) -> None:
    signed = (kind for signature, kind in _BY_SIGNATURE.items() if data.startswith(signature))
    if found := next(signed, _BY_SUFFIX.get(path.suffix.lower())):
        kind, command = found
        # A file that was only renamed to .txt or .md must not be converted onto itself.
        stem = f"{path.stem}-text" if path.suffix.lower() in READERS else path.stem
        how = command.format(file=shlex.quote(str(path)), stem=shlex.quote(stem))
        raise InputError(
            f"{name} is {kind}, and a duel needs text. Convert it with {how}, and use the result."
        )
