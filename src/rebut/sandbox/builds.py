"""Making a tree ready to run: written out, with its dependencies, and built. It happens once a tree."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from rebut.git.frozen import MAX_FILES
from rebut.git.objects import FILE, PROGRAM
from rebut.sandbox import commands, copies, dependencies, environment, toolchains
from rebut.sandbox.checkout import Checkout, check_out, read_in_batches
from rebut.sandbox.commands import Command
from rebut.sandbox.completed import Completed
from rebut.sandbox.install import Installed, install
from rebut.sandbox.process import in_thread
from rebut.sandbox.scan import scan
from rebut.sandbox.scratch import erase
from rebut.sandbox.snapshot import Copy, Snapshot, Stamp, stamp, wait_for_later_stamps
from rebut.sandbox.tools import Tools
from rebut.sandbox.views import Views


@dataclass
class Build:
    checkout: Checkout
    failure: Completed | None = None
    stale_dependencies: tuple[str, ...] = ()
    made: tuple[str, ...] = ()
    """The files and folders that `build` added."""
    ended_at: float | None = None
    """When its `build` or warm-up ended; None if it had neither."""
    snapshot: Snapshot | None = None
    """Only where views are copies."""
    idle_copies: list[Copy] = field(default_factory=list)
    in_use: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def let_a_second_pass(self) -> None:
        """Some build tools compare whole seconds, and must see a replaced file as newer than their output."""
        await asyncio.sleep(max(int(self.ended_at or 0) + 1.02 - time.time(), 0))


class Builds:
    def __init__(self, views: Views, tools: Tools, *, can_run: bool) -> None:
        self._views = views
        self._tools = tools
        self._can_run = can_run
        self._builds: dict[str, Build] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def clear(self) -> None:
        self._builds.clear()

    async def of(self, tree: str) -> Build:
        async with self._locks[tree]:
            if tree not in self._builds:
                top = self._views.scratch.new()
                try:
                    self._builds[tree] = await self._make(tree, top / "tree")
                except BaseException:
                    await in_thread(erase, top)
                    raise
        return self._builds[tree]

    @asynccontextmanager
    async def copy_for_command(self, build: Build) -> AsyncIterator[Checkout]:
        """A copy that is as the build left it, and that no other command uses meanwhile."""
        async with AsyncExitStack() as stack:
            # Build output can name the folder that it was built in, so such runs take turns in that one.
            if build.ended_at is not None:
                await stack.enter_async_context(build.in_use)
            copy = build.idle_copies.pop() if build.idle_copies else self._new_copy(build)
            stack.callback(build.idle_copies.append, copy)
            await in_thread(copy.restore)
            yield build.checkout.moved_to(copy.top)

    async def copy_for_seat(self, build: Build) -> Checkout:
        """A copy to keep."""
        copy = self._new_copy(build)
        await in_thread(copy.restore)
        return build.checkout.moved_to(copy.top)

    def _new_copy(self, build: Build) -> Copy:
        assert build.snapshot
        top = self._views.scratch.new() / "tree"
        top.mkdir()
        return Copy(build.snapshot, top)

    async def _make(self, tree: str, top: Path) -> Build:
        views = self._views
        installed = await install(views, tree) if self._can_run else None
        failure = installed if isinstance(installed, Completed) else None
        build = await in_thread(
            self._write_out, tree, top, installed if isinstance(installed, Installed) else None
        )
        build.failure = failure
        sources = {} if views.backend.overlays else await in_thread(self._stamps, tree, build.checkout)
        if self._can_run and not build.failure and views.settings.build:
            before = await in_thread(_paths_in, build.checkout)
            done = await self._run_in(build, views.settings.build)
            added = await in_thread(_paths_in, build.checkout) - before
            build.made = tuple(path for path in added if path.rpartition("/")[0] not in added)
            build.failure = None if done.status == 0 else done.as_failure_of("build")
        # A warm-up only saves time. If it fails, a run will meet the cause for itself.
        if self._can_run and not build.failure and build.checkout.toolchains:
            await self._run_in(build, toolchains.warm_up(build.checkout.toolchains))
        if not views.backend.overlays:
            build.snapshot = await in_thread(self._snapshot, tree, build.checkout, sources)
            build.idle_copies.append(Copy(build.snapshot, top))
        return build

    def _write_out(self, tree: str, top: Path, installed: Installed | None) -> Build:
        views = self._views
        found = views.scan_now()
        origins = {installed.project: scan(installed.project, MAX_FILES)} if installed else {}
        checkout = replace(
            check_out(views.trees, tree, views.folder_in(top), origins | {views.root: found}),
            toolchains=toolchains.used_by(views.trees.nodes(tree)),
            downloads=installed.downloads if installed else None,
        )
        checkout.caches.mkdir()
        for toolchain in checkout.toolchains:
            toolchain.seed(checkout.caches, checkout.downloads)
        if not views.backend.overlays:
            copies.link_live_folders(checkout.live_folders, checkout.folder)
        if installed:
            return Build(checkout)
        folders = [*checkout.live_folders.values(), *self._tools.outside_environments]
        return Build(checkout, None, dependencies.stale(views.trees, tree, views.settings.base, folders))

    async def _run_in(self, build: Build, line: str) -> Completed:
        """What the command writes stays in the build."""
        views, settings, checkout = self._views, self._views.settings, build.checkout
        async with views.policy(environment.for_command(settings)) as policy:
            await views.for_building(policy, checkout)
            self._tools.for_command(policy, checkout, checkout.live_folders, line)
            done = await commands.run(Command(line, settings.guard_seconds), policy, views.backend, settings)
        build.ended_at = time.time()
        if views.backend.overlays:
            # A mount must not follow a link that the build has put in its way.
            places = {path: checkout.folder / path for path in checkout.live_folders}
            for path in (path for path, place in places.items() if os.path.realpath(place) != str(place)):
                del checkout.live_folders[path]
        return done

    def _stamps(self, tree: str, checkout: Checkout) -> dict[str, Stamp]:
        top, prefix = str(checkout.top), f"/{checkout.folder.relative_to(checkout.top)}/"
        paths = (
            prefix + path
            for path, node in self._views.trees.nodes(tree).items()
            if node.mode in (FILE, PROGRAM)
        )
        stamps = {path: found for path in paths if (found := stamp(top + path))}
        wait_for_later_stamps(checkout.top)
        return stamps

    def _snapshot(self, tree: str, checkout: Checkout, sources: dict[str, Stamp]) -> Snapshot:
        prefix = f"/{checkout.folder.relative_to(checkout.top)}/"

        def read(paths: list[str]) -> Iterator[tuple[str, bytes]]:
            found = read_in_batches(self._views.trees, tree, [path.removeprefix(prefix) for path in paths])
            return ((prefix + path, data) for path, data in found)

        saved = checkout.top.with_name("saved")
        saved.mkdir()
        return Snapshot(checkout.top, saved, sources, read)


def _paths_in(checkout: Checkout) -> set[str]:
    top = len(str(checkout.folder))
    listings = os.walk(checkout.folder)
    paths = {f".{folder[top:]}/{name}" for folder, folders, files in listings for name in (*folders, *files)}
    return paths | {f"./{path}" for path in checkout.live_folders}
