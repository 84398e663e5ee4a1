"""Views at another path than the project's, for back ends that cannot mount.

In a copy, an editable install or a linked package still names the original, so a run on the
base would test the head. Links are therefore aimed at the copy, and its sources put first for Python.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from rebut.sandbox.checkout import Checkout


def link_live_folders(copy: Checkout, root: Path) -> None:
    for path, source in copy.live_folders.items():
        if source.name == "node_modules":
            _mirror(source, copy.folder / path, copy.folder, root)
        else:
            (copy.folder / path).symlink_to(source)


def import_path(copy: Checkout, root: Path, prefixes: Iterable[Path]) -> list[str]:
    """The copy's counterparts of the source folders that editable installs name."""
    sources = [
        source
        for prefix in dict.fromkeys([*copy.live_folders.values(), *prefixes])
        for packages in prefix.glob("lib/python*/site-packages")
        for source in _editable_sources(packages)
    ]
    inside = [
        source.relative_to(root) for source in map(Path.resolve, sources) if source.is_relative_to(root)
    ]
    ours = [path for path in inside if not any(path.is_relative_to(place) for place in copy.live_folders)]
    return [str(copy.folder / path) for path in dict.fromkeys(ours)]


def _mirror(source: Path, target: Path, copy: Path, root: Path) -> None:
    target.mkdir()
    for entry in source.iterdir():
        real = Path(os.path.realpath(entry))
        if (entry.name.startswith("@") or entry.name == ".bin") and entry.is_dir():
            _mirror(entry, target / entry.name, copy, root)
        elif real.is_relative_to(root) and "node_modules" not in real.relative_to(root).parts:
            (target / entry.name).symlink_to(copy / real.relative_to(root))
        elif entry.name not in (".cache", ".vite", ".vite-temp"):  # Left for test runners to make anew.
            (target / entry.name).symlink_to(entry)


def _editable_sources(packages: Path) -> Iterator[Path]:
    with suppress(OSError):
        for file in packages.glob("*.pth"):
            lines = os.fsdecode(file.read_bytes()).splitlines()
            yield from (packages / line for line in lines if line.startswith(("/", ".")))
        # These import hooks map each package to its own folder, or its own file.
        for file in (*packages.glob("__editable__*.py"), *packages.glob("_editable_impl_*.py")):
            for match in re.finditer(r"""['"]\w+['"][:,] ['"](/[^'"]+)""", os.fsdecode(file.read_bytes())):
                yield Path(match[1].removesuffix("/__init__.py")).parent
