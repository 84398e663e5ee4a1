"""The one place where bytes become text."""

import codecs
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from rebut.errors import InputError

MAX_TEXT_BYTES = 5_000_000

# UTF-32 first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x19\x1c-\x1f]")
_DECLARATION = re.compile(rb"""(?:coding|charset)[:=]\s*["']?([\w.-]+)""")
_SAMPLE = 64_000
_ENOUGH_BYTES = 400
_OTHER_SCRIPTS = [
    "cp932",
    "euc_jp",
    "gbk",
    "big5",
    "cp949",
    "cp1251",
    "koi8_r",
    "cp866",
    "cp1253",
    "cp1255",
    "cp1256",
    "cp874",
]
_JSON = json.JSONDecoder(strict=False)


def decode(data: bytes) -> str | None:
    """The text in `data`, with `\\n` line ends and no byte order mark; None if it is binary."""
    encoding = encoding_of(data)
    if encoding is None:
        return None
    text = data.decode(encoding, errors="replace").lstrip("\ufeff").rstrip("\x1a")
    if "\0" in text or len(_CONTROL.findall(text, 0, _SAMPLE)) > 0.02 * min(len(text), _SAMPLE) + 1:
        return None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def json_object(data: bytes) -> dict[str, Any] | None:
    """The JSON object in `data`; None if it holds anything else."""
    try:
        text = decode(data) or ""
        value = _JSON.decode(text)
        if "\\u" in text:  # Half a surrogate pair is valid JSON, but cannot be stored or printed.
            value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def read_text(path: Path, *, limit: int = MAX_TEXT_BYTES) -> str:
    """A text file's content, or an `InputError` that says why there is none."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file in it.")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a pipe or a device. Save its text as a file, and name that.")
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path and its mode.") from None
    return as_text(data, str(path), limit=limit)


def as_text(data: bytes, name: str, *, limit: int = MAX_TEXT_BYTES) -> str:
    if len(data) > limit:
        raise InputError(f"{name} is over the limit of {limit / 1e6:g} MB. Split it, or use a part of it.")
    text = decode(data)
    if text is None:
        raise InputError(f"{name} is binary, not text. Save it as plain text.")
    return text


def encoding_of(data: bytes) -> str | None:
    """The codec that `decode` uses; None if there is none."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if b"\0" in data:
        return None if len(data) % 2 else _unmarked_utf16(data[:_SAMPLE])
    try:
        data.decode("utf-8")
    except UnicodeDecodeError:
        return _legacy(data)
    return "utf-8"


def _unmarked_utf16(sample: bytes) -> str | None:
    # Spaces, line ends and Latin letters put their zero byte on one side only.
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) < len(sample) / 40 or min(even, odd) > max(even, odd) / 10:
        return None
    return "utf-16-be" if even > odd else "utf-16-le"


def _declared(data: bytes) -> str | None:
    """Python, Ruby, XML and HTML name their encoding at the top."""
    if found := _DECLARATION.search(data[:300]):
        with suppress(LookupError, ValueError):
            name = found[1].decode()
            # Not `unicode_escape`, nor an encoding in which the declaration itself would be unreadable.
            if "escape" not in name and found[0].decode() in data.decode(name):
                return name
    return None


def _japanese(data: bytes) -> str | None:
    """Detectors need more than one comment. Other text hardly ever decodes to words of common characters."""
    for encoding in ("cp932", "euc_jp"):
        with suppress(UnicodeError):
            words = re.findall(r"[^\x00-\x7f]+", data.decode(encoding)[:_SAMPLE])
            letters = "".join(words)
            # Shift-JIS puts punctuation, kana and the everyday kanji first.
            common = sum(
                letter.encode("cp932", errors="replace")[0] in range(0x81, 0x99) for letter in letters
            )
            # Chinese and Korean are valid EUC-JP too, but have no hiragana.
            is_marked = encoding == "cp932" or re.search("[\u3041-\u3093]", letters)
            if is_marked and letters and len(letters) >= 1.5 * len(words) and common >= 0.9 * len(letters):
                return encoding
    return None


def _legacy(data: bytes) -> str | None:
    if encoding := _declared(data) or _japanese(data):
        return encoding
    from charset_normalizer import from_bytes

    high = re.findall(rb"[\x80-\xff]+", data[:_SAMPLE])
    # Whole words of another script. A few of them are lost among code, so they are judged by themselves.
    if 2.5 * len(high) <= sum(map(len, high)) < _ENOUGH_BYTES:
        words = b" ".join(re.findall(rb"(?:[\x80-\xff][\x40-\x7e]?)+", data[:_SAMPLE])) + b" "
        if alone := from_bytes(words * (_ENOUGH_BYTES // len(words) + 1), cp_isolation=_OTHER_SCRIPTS).best():
            return alone.encoding
    guesses = from_bytes(data, threshold=0.5)
    best = guesses.best()
    # Detectors confuse the Latin code pages. Lone accents in ASCII are Western unless another reads better.
    if sum(map(len, high)) <= 1.5 * len(high):
        western = next((guess for guess in guesses if "cp1252" in guess.could_be_from_charset), None)
        if best is None or len(high) < 20 or (western and western.chaos <= best.chaos):
            return "cp1252"
    return best.encoding if best else None
