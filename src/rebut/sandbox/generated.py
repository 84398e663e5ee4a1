"""Which ignored files a view takes from the project: small generated ones, without which it would not import.

Other build output could be of another revision, and other ignored files could hold the user's secrets.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

MAX_GENERATED_BYTES = 5_000_000

_METADATA = (".egg-info/PKG-INFO", ".egg-info/entry_points.txt")
_SOURCE = r"\.(pyi?|go|rs|[cm]?[jt]s|rb|php|h)"
_KNOWN_NAME = re.compile(
    rf"_*((\w+_)?version|about|build_?info)_*{_SOURCE}|\.pnp\.(cjs|loader\.mjs)|Cargo\.lock|next-env\.d\.ts",
    re.IGNORECASE,
)
_GENERATED_HEADER = re.compile(rb"@generated|generated (by|file|code|from)|auto-?generated", re.IGNORECASE)


def generated_files(root: Path, paths: Iterable[str], tree: Collection[str]) -> Iterator[str]:
    """Those of the `paths` below `root` that look generated, and lie in a folder of the tree."""
    absent = [path for path in paths if path not in tree]
    folders = {path.rpartition("/")[0] for path in tree} if absent else set()
    stems = {path.rpartition(".")[0] for path in tree} if absent else set()
    for path in absent:
        folder, _, name = path.rpartition("/")
        if (
            path.endswith(_METADATA)
            or (folder in folders and _KNOWN_NAME.fullmatch(name))
            or (folder in folders and path.rpartition(".")[0] not in stems and _says_so(root / path))
        ):
            yield path


def _says_so(file: Path) -> bool:
    with suppress(OSError):
        if (
            re.fullmatch(_SOURCE, file.suffix)
            and file.is_file()
            and file.stat().st_size <= MAX_GENERATED_BYTES
        ):
            with file.open("rb") as stream:
                return bool(_GENERATED_HEADER.search(stream.read(500)))
    return False
