"""Working files: which belong to a tree, and how to read and replace them without following a link."""

import os
import re
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from rebut.errors import InputError
from rebut.trees.objects import FILE, LINK, PROGRAM

DEPENDENCY_FOLDERS = frozenset(
    {".venv", "node_modules", "bower_components", "__pypackages__", ".tox", ".nox"}
)
CACHE_FOLDERS = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})
VENV_MARK = "pyvenv.cfg"
MAX_FILE_BYTES = 500_000_000

File = tuple[str, bytes]
"""A git mode, and a file's content or a link's target."""

UNTRACKED = (
    *("ls-files", "-z", "--others", "--exclude-standard"),
    *(f"--exclude={name}" for name in sorted({".rebut", *DEPENDENCY_FOLDERS, *CACHE_FOLDERS})),
)
"""The git command that lists untracked files worth freezing."""

# Debate records change while a debate runs. `.` and `..` can only come from a forged commit.
_NEVER = re.compile(r"(^|/)(\.rebut|\.git|\.ratchet/debates|\.rp1/work|\.\.?|)(/|\Z)", re.IGNORECASE)


def belongs(path: str) -> bool:
    """Whether a tree may hold this path."""
    return not _NEVER.search(path)


def without_venvs(paths: list[str]) -> list[str]:
    """A virtual environment may have any name."""
    venvs = tuple(path.removesuffix(VENV_MARK) for path in paths if path.endswith(f"/{VENV_MARK}"))
    return [path for path in paths if not path.startswith(venvs)]


def reader(root: Path) -> Callable[[str], File | None]:
    """A function from a path to what is there; None where that is no file or link."""

    @cache
    def is_real(folder: str) -> bool:
        return not folder or (is_real(folder.rpartition("/")[0]) and not (root / folder).is_symlink())

    def read(path: str) -> File | None:
        # Strings, since a Path for each file would double the time of a freeze.
        full = f"{root}/{path}"
        try:
            if not is_real(path.rpartition("/")[0]):
                return None
            facts = os.lstat(full)
            if stat.S_ISLNK(facts.st_mode):
                return LINK, os.fsencode(os.readlink(full))  # noqa: PTH115
            if not stat.S_ISREG(facts.st_mode):
                return None
            if facts.st_size > MAX_FILE_BYTES:
                raise InputError(f"{path} is over {MAX_FILE_BYTES / 1e6:g} MB. List it in .gitignore.")
            with open(full, "rb", buffering=0) as file:  # noqa: PTH123
                return (PROGRAM if facts.st_mode & stat.S_IXUSR else FILE), file.read()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise InputError(
                f"{path} cannot be read: {error.strerror}. Fix its mode, or ignore it."
            ) from None

    return read


def put(root: Path, path: str, mode: str, data: bytes) -> None:
    """Make `path` this file or link. A file or link in the way is replaced, never written through."""
    target = root / path
    for parent in reversed(Path(path).parents[:-1]):
        folder = root / parent
        if folder.is_symlink() or not folder.is_dir():
            folder.unlink(missing_ok=True)
            folder.mkdir()
    old = target.lstat().st_mode if os.path.lexists(target) else 0
    if stat.S_ISDIR(old):
        target.rmdir()
    draft = target.with_name(f".rebut-{os.urandom(6).hex()}")
    try:
        create(str(draft), mode, data)
        if stat.S_ISREG(old) and mode != LINK:
            kept = old & 0o666
            draft.chmod(kept | (kept & 0o444) >> 2 if mode == PROGRAM else kept)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    _drop_bytecode(target)


def create(path: str, mode: str, data: bytes) -> None:
    if mode == LINK:
        os.symlink(data, path)  # noqa: PTH211
        return
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with os.fdopen(os.open(path, flags, 0o777 if mode == PROGRAM else 0o666), "wb") as file:
        file.write(data)


def remove(root: Path, paths: Iterable[str]) -> None:
    """Delete files, and the folders that this leaves empty."""
    for path in paths:
        target = root / path
        if os.path.realpath(target.parent) != str(target.parent):
            continue
        target.unlink(missing_ok=True)
        _drop_bytecode(target)
        with suppress(OSError):
            for parent in Path(path).parents[:-1]:
                (root / parent).rmdir()


def _drop_bytecode(source: Path) -> None:
    # Python trusts a .pyc when its source has the same size and was written in the same second.
    folder = source.with_name("__pycache__")
    if source.suffix == ".py" and folder.is_dir() and not folder.is_symlink():
        for compiled in folder.glob("*.pyc"):
            if compiled.name.startswith(f"{source.stem}."):
                compiled.unlink(missing_ok=True)
