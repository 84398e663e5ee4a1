"""A frozen tree written out as files, with a list of the live project's folders that it needs."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from rebut.git import disk
from rebut.git.frozen import Trees
from rebut.git.objects import LINK, SUBMODULE
from rebut.git.repository import Repository
from rebut.git.secrets import hidden_in
from rebut.sandbox.generated import generated_files
from rebut.sandbox.scan import Scan
from rebut.sandbox.toolchains import Toolchain

_FILES_AT_ONCE = 2_000
_TEST_KEY = re.compile(r"(^|/)_*(tests?|testdata|fixtures|spec)_*/.*\.(pem|key|p12|pfx|jks)$")
_LONG_AGO = 946_684_800  # The year 2000. A zip file can hold no date before 1980.


@dataclass(frozen=True)
class Checkout:
    """It lies at `top/view/NAME`, and its tools' caches at `top/caches`."""

    folder: Path
    live_folders: dict[str, Path]
    """Folders that are not copied, by their place in the view: dependencies, submodules and git's objects."""
    origins: Mapping[Path, Scan]
    """The folders that dependencies were installed in: the project's, and that of its `install`."""
    toolchains: dict[Toolchain, list[str]] = field(default_factory=dict)
    downloads: Path | None = None
    """What `install` fetched for the toolchains."""

    @property
    def top(self) -> Path:
        return self.folder.parent.parent

    @property
    def caches(self) -> Path:
        return self.top / "caches"

    def moved_to(self, top: Path) -> "Checkout":
        return replace(self, folder=top / self.folder.relative_to(self.top))


def check_out(trees: Trees, tree: str, folder: Path, origins: Mapping[Path, Scan]) -> Checkout:
    """Dependency folders and generated files come from the first of `origins` that has them."""
    root, nodes = trees.root, trees.nodes(tree)
    is_hidden = hidden_in(root)
    paths = [path for path in nodes if not is_hidden(path) and "__pycache__/" not in path]
    paths += _committed_test_keys(trees, tree, is_hidden)
    for parent in {path.rpartition("/")[0] for path in paths} | {""}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    # Folders came first and `create` never replaces, so nothing is written through a link.
    trees.write_out(tree, paths, folder)

    def is_free(path: str) -> bool:
        place = folder / path
        return not os.path.lexists(place) and os.path.realpath(place.parent) == str(place.parent)

    def left_out(origin: Path, paths: list[str]) -> list[str]:
        """A live file that is not ignored belongs to another tree."""
        return trees.ignored(paths) if origin == root else paths

    live_folders: dict[str, Path] = {}
    for origin, found in origins.items():
        read = disk.reader(origin)
        for path in left_out(origin, list(filter(is_free, generated_files(origin, found.files, nodes)))):
            if (file := read(path)) and file[0] != LINK and not is_hidden(path):
                disk.put(folder, path, *file)
                # Older than its sources, so that a build makes it anew.
                os.utime(folder / path, (_LONG_AGO, _LONG_AGO))
        vendored = left_out(origin, ["vendor"] if _is_real_folder(origin / "vendor") else [])
        live_folders = {path: origin / path for path in (*found.dependencies, *vendored)} | live_folders
    submodules = [path for path in paths if nodes[path].mode == SUBMODULE and _is_real_folder(root / path)]
    live_folders = {
        path: source
        for path, source in (live_folders | {path: root / path for path in submodules}).items()
        if is_free(path) and (folder / path).parent.is_dir() and source.is_dir()
    }
    if trees.repository and trees.repository.top == root:
        live_folders |= _copy_git_state(trees.repository, folder / ".git")
    return Checkout(folder, live_folders, origins)


def read_in_batches(trees: Trees, tree: str, paths: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    for start in range(0, len(paths), _FILES_AT_ONCE):
        yield from trees.read_many(tree, paths[start : start + _FILES_AT_ONCE]).items()


def _committed_test_keys(trees: Trees, tree: str, is_hidden: Callable[[str], bool]) -> list[str]:
    """Tests of TLS need theirs. What is committed can be read with `git show` in any case."""
    nodes, repository = trees.nodes(tree), trees.repository
    keys = [path for path in nodes if _TEST_KEY.search(path) and is_hidden(path)]
    if not (keys and repository and (head := repository.commit("HEAD"))):
        return []
    committed = repository.nodes(head)
    return [path for path in keys if committed.get(path) == nodes[path]]


def _is_real_folder(place: Path) -> bool:
    return place.is_dir() and os.path.realpath(place) == str(place)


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
