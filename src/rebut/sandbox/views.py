"""What a process finds at its working directory. Each method sets that up in a fence."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from rebut.errors import InputError, RebutError
from rebut.sandbox import changes, copies
from rebut.sandbox.checkout import Checkout, check_out
from rebut.sandbox.fence import Backend, Fence
from rebut.sandbox.process import uninterrupted
from rebut.sandbox.program import hops, installation
from rebut.sandbox.scan import Scan, scan
from rebut.sandbox.scratch import Scratch
from rebut.trees import disk
from rebut.trees.frozen import MAX_FILES, Trees
from rebut.trees.objects import FILE, PROGRAM
from rebut.trees.secrets import hidden_in, is_secret

MAX_SCANNED_FOR_READING = 50_000
MAX_HIDDEN = 2_000

_PROTECTED = (".git", ".rebut", ".ratchet")


class Views:
    def __init__(self, root: Path, backend: Backend) -> None:
        self.trees = Trees(root)
        self.root = self.trees.root
        self.backend = backend
        self.scratch = Scratch()
        self._checkouts: dict[str, tuple[Checkout, Scan]] = {}
        self._checking_out = asyncio.Lock()

    def close(self) -> None:
        self._checkouts.clear()
        self.scratch.close()

    @property
    def can_open_project(self) -> bool:
        """Whether a seat can write in the project itself. Nothing can keep a link from being replaced."""
        return self.backend.guards_subfolders and not any((self.root / n).is_symlink() for n in _PROTECTED)

    @property
    def can_show_project(self) -> bool:
        """With no fence, only a copy keeps secrets out and litter away. Outside git it could be huge."""
        return self.backend.confines or not self.trees.is_repository

    async def scan(self, limit: int = MAX_FILES) -> Scan:
        return await asyncio.to_thread(scan, self.root, limit)

    async def live(self, fence: Fence) -> None:
        """The project as it is, where writes are lost or refused."""
        found = await self.scan(MAX_SCANNED_FOR_READING)
        self._surround(fence, found)
        if self.backend.mounts:
            fence.overlays[self.root] = [self.root]
        self._hide(fence, found.hidden)

    @contextmanager
    def real(self, fence: Fence, found: Scan) -> Iterator[None]:
        """The project itself, to be changed."""
        # Only what exists can be mounted over, and a seat that made `.git` could have git run anything.
        made = [self.root / name for name in _PROTECTED if not os.path.lexists(self.root / name)]
        made = made if self.backend.mounts else []
        for folder in made:
            folder.mkdir(exist_ok=True)
        self._surround(fence, found)
        fence.guarded.remove(self.root)
        protected = (self.root / path for path in (*_PROTECTED, *found.git_dirs))
        fence.guarded += [path for path in protected if not path.is_symlink()]
        fence.writable.append(self.root)
        self._hide(fence, [*found.hidden, ".rebut"])
        fence.pinned += self._naming_secrets(fence)
        try:
            yield
        finally:
            for folder in made:
                with suppress(OSError):
                    folder.rmdir()

    async def mounted(self, fence: Fence, tree: str, files: Mapping[str, bytes]) -> None:
        """A frozen tree at the project's path. It is written out once, and shared by all that use it."""
        async with self._checking_out:
            if tree not in self._checkouts:
                self._checkouts[tree] = await self._check_out(tree, self.scratch.new())
        checkout, found = self._checkouts[tree]
        self._surround(fence, found)
        top = fence.temp.with_name("files")
        top.mkdir()
        _lay(files, top, checkout)
        fence.overlays[self.root] = [checkout.folder, top]
        fence.overlays |= {self.root / p: [s.resolve()] for p, s in checkout.borrowed.items() if s.is_dir()}
        inside = tuple(f"{path}/" for path in checkout.borrowed)
        secrets = [path for path in found.hidden if path.startswith(inside)]
        self._hide(fence, secrets)
        # A dependency folder that is a link in the project is a second way to its files in the view.
        linked = tuple(f"{path}/" for path, source in checkout.borrowed.items() if source.is_symlink())
        fence.hidden += [self.root / path for path in secrets if path.startswith(linked)]

    def copied(self, fence: Fence, copy: Checkout, found: Scan, files: Mapping[str, bytes]) -> None:
        """A frozen tree at a path of its own."""
        _lay(files, copy.folder, copy)
        self._surround(fence, found)
        self._hide(fence, [*found.hidden, ".rebut"])
        fence.cwd = copy.folder
        fence.writable.append(copy.folder)
        fence.readable += [source.resolve() for source in copy.borrowed.values()]
        prefixes = [Path(entry).parent for entry in fence.env["PATH"].split(os.pathsep)]
        inherited = filter(None, fence.env.get("PYTHONPATH", "").split(os.pathsep))
        moved = [_moved(entry, self.root, copy.folder) for entry in inherited]
        if sources := [*moved, *copies.import_path(copy, self.root, prefixes)]:
            fence.env["PYTHONPATH"] = os.pathsep.join(sources)

    def blank(self, fence: Fence, globs: Sequence[str]) -> None:
        """Take the content out of some files of the view that is set up, and of the repository above it."""
        layers = fence.overlays.get(self.root, [fence.cwd])
        source, top = layers[0], layers[-1]
        repository = self.trees.repository
        above = [up for up in fence.cwd.parents if repository and up.is_relative_to(repository.top)]
        for file in [file for folder in (source, *above) for glob in globs for file in folder.glob(glob)]:
            real = Path(os.path.realpath(file))
            if source != self.root and real.is_relative_to(source):
                disk.put(top, real.relative_to(source).as_posix(), FILE, b"")
            elif self.backend.confines:
                fence.hidden.append(real)
            else:
                raise RebutError(
                    f"The agent would load {file}, and only a sandbox can keep it from that. "
                    "Run `rebut doctor`, or choose another --agent."
                )

    @asynccontextmanager
    async def brought_back(self, fence: Fence, copy: Checkout) -> AsyncIterator[None]:
        """Changes to a copy reach the project afterwards, even when the process is cut short."""
        before = await asyncio.to_thread(changes.stamp, copy)
        fence.writable += [
            source for source in copy.borrowed.values() if source.name in disk.DEPENDENCY_FOLDERS
        ]
        try:
            yield
        finally:
            try:
                changes.bring_back(copy, before, self.root)
            except (OSError, RebutError) as error:
                raise RebutError(
                    f"The seat's changes could not all be applied: {str(error).rstrip('.')}. "
                    f"Its copy of the project is kept in {self.scratch.keep(copy.folder)}: "
                    "take what you need from there, and remove it."
                ) from None

    async def copy(self, tree: str, folder: Path) -> tuple[Checkout, Scan]:
        checkout, found = await self._check_out(tree, folder)
        copies.link_borrowed(checkout, self.root)
        return checkout, found

    def lacks(self, fence: Fence, path: Path) -> bool:
        """Whether a mounted view covers a live file that is not secret, and has nothing in its place."""
        inside = path.relative_to(self.root)
        layers = fence.overlays.get(self.root)
        if (
            not layers
            or hidden_in(self.root)(str(inside))
            or any(up in fence.overlays for up in (path, *path.parents)[: len(inside.parts)])
        ):
            return False
        return not os.path.lexists(layers[0] / inside)

    async def _check_out(self, tree: str, folder: Path) -> tuple[Checkout, Scan]:
        found = await self.scan()
        # A thread that outlived its cancelled task would write into scratch that is already cleared away.
        return await uninterrupted(asyncio.to_thread(check_out, self.trees, tree, folder, found)), found

    def _naming_secrets(self, fence: Fence) -> list[Path]:
        """The folders above a file that is hidden for its place, such as `.docker/config.json`."""
        closed, folders = {*fence.hidden, *fence.guarded}, set[Path]()
        for path in fence.hidden:
            if self.root in path.parents and not is_secret(path.name) and path.name != ".rebut":
                above = (self.root / up for up in reversed(path.relative_to(self.root).parents[:-1]))
                folders.update(takewhile(lambda folder: folder not in closed, above))
        return sorted(folders)

    def _surround(self, fence: Fence, found: Scan) -> None:
        """Keep the project unwritten, and within reach what it leans on outside itself."""
        folders = [self.root / path for path in found.dependencies]
        needs = [hop for folder in folders for hop in hops(folder)]
        needs += [place for folder in folders for place in installation(f"{folder}/bin/python", "")]
        # The project chose these paths, so they open nothing that is hidden.
        needs = [path for path in needs if not any(map(path.is_relative_to, fence.hidden))]
        if not (self.root / ".git").is_dir() and (repository := self.trees.repository):
            needs += [repository.top, repository.common_dir]
            fence.guarded.append(repository.common_dir)
        fence.readable += [self.root, *(path for path in needs if not path.is_relative_to(self.root))]
        fence.guarded.append(self.root)

    def _hide(self, fence: Fence, paths: list[str]) -> None:
        if len(paths) > MAX_HIDDEN:
            raise RebutError(
                f"{self.root} has over {MAX_HIDDEN:,} secret files to hide. Choose a folder with -C."
            )
        # A secret that is a link is hidden where it leads.
        places = (Path(os.path.realpath(self.root / path)) for path in paths)
        fence.hidden += [
            p for p in places if not self.root.is_relative_to(p) and not p.is_relative_to("/dev")
        ]


def _lay(files: Mapping[str, bytes], folder: Path, checkout: Checkout) -> None:
    for path, data in files.items():
        below = checkout.folder / path
        if any(Path(path).is_relative_to(place) for place in checkout.borrowed):
            raise InputError(f"{path} is inside a dependency folder or a submodule. Choose another path.")
        try:
            clash = any(
                str(parent) in files or (checkout.folder / parent).is_file() for parent in Path(path).parents
            )
            if clash or below.is_dir():
                raise InputError(f"{path} is a folder, or lies below a file. Choose another path.")
            disk.put(folder, path, PROGRAM if os.access(below, os.X_OK) else FILE, data)
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}. Choose another path.") from None


def _moved(entry: str, root: Path, copy: Path) -> str:
    return str(copy / Path(entry).relative_to(root)) if Path(entry).is_relative_to(root) else entry
