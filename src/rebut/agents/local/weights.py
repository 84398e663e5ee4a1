"""From the name of a model to a GGUF file on this machine.

Each model from the hub gets one entry in rebut's cache, made last and atomically: the converted file, or a
link into the hub's own cache. A model that has its entry needs no network.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock
from platformdirs import user_cache_path

from rebut.agents.local.progress import Progress
from rebut.errors import AgentError, InputError, did_you_mean

if TYPE_CHECKING:
    from rebut.agents.local.convert import Checkpoint

_HUB_NAME = re.compile(r"(\w(?:[\w.-]{0,94}\w)?/\w(?:[\w.-]{0,94}\w)?)(?:[/:](.+\.gguf))?", re.ASCII)
_PART = re.compile(r"-(\d{5})-of-\d{5}\.gguf$")
_BEST_FIRST = ("q4_k_m", "q4_0", "q4_k_s", "q5_k_m", "q6_k", "q8_0")
_DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_SAFETENSORS = re.compile(r"model[^/]*\.safetensors")


@dataclass(frozen=True)
class OnDisk:
    path: Path

    @property
    def name(self) -> str:
        return self.path.name.removesuffix(".gguf")

    def obtain(self, progress: Progress) -> Path:
        if self.path.is_file():
            return self.path
        files = sorted(file.name for file in self.path.glob("*"))
        if best := _best_gguf(files):
            return self.path / best
        stats = [(self.path / file).stat() for file in _safetensors(files, str(self.path))]
        entry = _entry(self.name, f"{self.path} {[(stat.st_size, stat.st_mtime_ns) for stat in stats]}")
        with _making(entry) as draft:
            if draft:
                with _reading(self.path) as checkpoint:
                    _convert(checkpoint, draft, self.name, progress)
        return entry


@dataclass(frozen=True)
class OnHub:
    repository: str
    file: str | None = None

    @property
    def name(self) -> str:
        return Path(self.file).stem if self.file else self.repository.partition("/")[2]

    @property
    def entry(self) -> Path:
        return _entry(self.name, f"{self.repository}/{self.file}")

    def obtain(self, progress: Progress) -> Path:
        with _making(self.entry) as draft:
            if draft:
                self._fetch(draft, progress)
        # Follow one link only: the parts of a split model are found by their names.
        return self.entry.readlink() if self.entry.is_symlink() else self.entry

    def _fetch(self, draft: Path, progress: Progress) -> None:
        from rebut.agents.local import hub

        files = hub.listing(self.repository)
        if self.file and self.file not in files:
            near = did_you_mean(self.file, files) or " Check its name."
            raise hub.Refused(f"{self.repository} has no file {self.file}.{near}")
        if chosen := self.file or _best_gguf(files):
            parts = sorted(file for file in files if _PART.sub("", file) == _PART.sub("", chosen))
            first, *_ = (hub.download(self.repository, part, progress) for part in parts)
            draft.symlink_to(first.absolute())
            return
        weights = _safetensors(files, self.repository)
        first, *_ = (hub.download(self.repository, file, progress) for file in _DESCRIPTIONS if file in files)
        with _reading(first.parent, self.repository) as checkpoint:
            for file in weights:
                hub.download(self.repository, file, progress)
            _convert(checkpoint, draft, self.name, progress)


# Apache-2.0 and ungated. It answers without thinking aloud first, and its plain attention lets the prefix
# cache resume at any token, which an interview does at every question.
DEFAULT = OnHub("unsloth/Qwen3-4B-Instruct-2507-GGUF", "Qwen3-4B-Instruct-2507-Q4_K_M.gguf")
FALLBACK = OnHub("HuggingFaceTB/SmolLM2-1.7B-Instruct")

Source = OnDisk | OnHub


def source_of(name: str) -> Source:
    path = Path(os.path.expanduser(name))  # noqa: PTH111  (Path's own raises on an unknown user.)
    if os.path.exists(path):  # noqa: PTH110  (And this one on a name that is too long.)
        return OnDisk(path.absolute())
    named = _HUB_NAME.fullmatch(name)
    if named and not re.search(r"\.gguf$|\.\.|--", named[1]):
        return OnHub(named[1], named[2])
    raise InputError(
        f"local:{name} names no model: there is no such file or folder. "
        "Give a .gguf file, a model's folder, OWNER/REPOSITORY or OWNER/REPOSITORY/FILE.gguf."
    )


def obtain_default(progress: Progress) -> tuple[Source, Path]:
    if DEFAULT.entry.exists():
        return DEFAULT, DEFAULT.obtain(progress)
    from rebut.agents.local import hub

    try:
        return DEFAULT, DEFAULT.obtain(progress)
    except hub.Refused:
        progress.say(f"The model hub refuses {DEFAULT.repository}. Using the weaker {FALLBACK.name}.")
    except hub.Unreachable:
        if not FALLBACK.entry.exists():
            raise
        progress.say(f"{DEFAULT.repository} cannot be fetched now. Using the weaker {FALLBACK.name}.")
    return FALLBACK, FALLBACK.obtain(progress)


def _best_gguf(files: Sequence[str]) -> str | None:
    def rank(file: str) -> tuple[int, str]:
        return next((n for n, kind in enumerate(_BEST_FIRST) if kind in file.lower()), len(_BEST_FIRST)), file

    # An `mmproj` file is a model's image encoder.
    return min(
        (f for f in files if f.endswith(".gguf") and "mmproj" not in f.lower()), key=rank, default=None
    )


def _safetensors(files: Sequence[str], place: str) -> list[str]:
    weights = list(filter(_SAFETENSORS.fullmatch, files))
    if not weights or not set(_DESCRIPTIONS[:3]) <= set(files):
        raise InputError(
            f"{place} holds neither a .gguf file nor safetensors with a config and a tokenizer. "
            "Name a GGUF build of the model."
        )
    return weights


def cache_folder() -> Path:
    return Path(os.environ.get("REBUT_CACHE_DIR") or user_cache_path("rebut")).absolute()


def _entry(name: str, identity: str) -> Path:
    return cache_folder() / "models" / f"{name[:60]}-{sha256(os.fsencode(identity)).hexdigest()[:8]}.gguf"


@contextmanager
def _making(entry: Path) -> Iterator[Path | None]:
    """Where to write an entry; None if it is there, or another process made it while this one waited."""
    if entry.exists():
        yield None
        return
    draft = entry.with_suffix(".part")
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.with_suffix(".lock")):
            if entry.exists():
                yield None
                return
            draft.unlink(missing_ok=True)
            try:
                yield draft
                draft.replace(entry)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise AgentError(
            f"The model cannot be saved in {entry.parent}: {error.strerror or 'the disk is full'}. "
            "Free some space, or set REBUT_CACHE_DIR to another folder."
        ) from None


@contextmanager
def _reading(folder: Path, name: str = "") -> Iterator["Checkpoint"]:
    from rebut.agents.local.convert import Checkpoint

    try:
        yield Checkpoint(folder, name or str(folder))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"The model in {folder} is damaged or of an unknown kind ({type(error).__name__}: {error}). "
            "Fetch it afresh, or name a GGUF build of it."
        ) from None


def _convert(checkpoint: "Checkpoint", draft: Path, name: str, progress: Progress) -> None:
    with progress.bar(f"Converting {name}") as advance:
        checkpoint.convert(draft, advance)
