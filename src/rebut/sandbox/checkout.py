"""A frozen tree written out as files, with a list of the live project's folders that it needs."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rebut.sandbox.scan import Scan
from rebut.trees import disk
from rebut.trees.frozen import Trees
from rebut.trees.objects import LINK, SUBMODULE
from rebut.trees.repository import Repository
from rebut.trees.secrets import hidden_in

_FILES_AT_ONCE = 2_000
# Made by installing a project, and needed to import it. Other build output could be of another revision.
_INSTALLED_FILES = ("/_version.py", ".egg-info/PKG-INFO", ".egg-info/entry_points.txt", "/.pnp.cjs")


@dataclass(frozen=True)
class Checkout:
    folder: Path
    live_folders: dict[str, Path]
    """Live folders, by their place in the view: dependencies, submodules and git's objects."""


def check_out(trees: Trees, tree: str, folder: Path, live: Scan) -> Checkout:
    root, nodes = trees.root, trees.nodes(tree)
    is_hidden = hidden_in(root)
    paths = [path for path in nodes if not is_hidden(path) and "__pycache__/" not in path]
    for parent in {path.rpartition("/")[0] for path in paths} | {""}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    # Folders came first and `create` never replaces, so nothing is written through a link.
    for start in range(0, len(paths), _FILES_AT_ONCE):
        for path, data in trees.read_many(tree, paths[start : start + _FILES_AT_ONCE]).items():
            with suppress(FileExistsError):  # Names that differ only in case, on a disk that ignores it.
                disk.create(f"{folder}/{path}", nodes[path].mode, data)

    def is_free(path: str) -> bool:
        place = folder / path
        return not os.path.lexists(place) and os.path.realpath(place.parent) == str(place.parent)

    installed = [path for path in live.files if f"/{path}".endswith(_INSTALLED_FILES) and is_free(path)]
    read = disk.reader(root)
    for path in trees.ignored(installed):
        if (found := read(path)) and found[0] != LINK:
            disk.put(folder, path, *found)
    submodules = [path for path in paths if nodes[path].mode == SUBMODULE]
    vendored = trees.ignored(["vendor"] if (root / "vendor").is_dir() else [])
    unlinked = [
        path for path in (*submodules, *vendored) if os.path.realpath(root / path) == str(root / path)
    ]
    live_folders = {
        path: root / path
        for path in (*live.dependencies, *unlinked)
        if is_free(path) and (folder / path).parent.is_dir() and (root / path).is_dir()
    }
    if trees.repository and trees.repository.top == root:
        live_folders |= _copy_git_state(trees.repository, folder / ".git")
    return Checkout(folder, live_folders)


def _copy_git_state(repository: Repository, folder: Path) -> dict[str, Path]:
    """A repository with the user's history, but without their hooks, remotes or the tokens in those."""
    (folder / "objects" / "info").mkdir(parents=True)
    (folder / "objects" / "info" / "alternates").write_text("../live-objects\n")
    own, common = repository.git_dir, repository.common_dir
    files = [
        own / "HEAD",
        own / "index",
        *own.glob("sharedindex.*"),
        common / "packed-refs",
        common / "shallow",
    ]
    for file in files:
        with suppress(FileNotFoundError):
            shutil.copy(file, folder)
    config = f"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {repository.algorithm}\n"
    for name in ("refs", "reftable"):
        with suppress(FileNotFoundError, shutil.Error):  # A lock file can vanish while we copy.
            shutil.copytree(common / name, folder / name)
    (folder / "config").write_text(config + "refstorage = reftable\n" * (folder / "reftable").is_dir())
    places = {".git/live-objects": common / "objects", ".git/modules": own / "modules"}
    return {place: source for place, source in places.items() if source.is_dir()}
