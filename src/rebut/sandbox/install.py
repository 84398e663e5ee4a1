"""Running a project's `install`, with the network, and keeping the result for later debates.

An install is first tried on the dependency files alone, and kept under a hash of them. If it needs more,
it gets the whole tree and is kept under the tree's hash. Either way the hash covers all the code that it
could run, so one change cannot leave anything for the runs of another.
"""

import asyncio
import fcntl
import os
import platform
import re
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from platformdirs import user_cache_path

from rebut.git import disk
from rebut.git.frozen import Trees
from rebut.git.objects import FILE
from rebut.sandbox import commands, copies, environment, toolchains
from rebut.sandbox.checkout import check_out
from rebut.sandbox.commands import Command
from rebut.sandbox.completed import Completed
from rebut.sandbox.dependencies import is_dependency_file
from rebut.sandbox.process import in_thread
from rebut.sandbox.scratch import erase
from rebut.sandbox.tools import add_project_programs
from rebut.sandbox.views import Views

KEPT_DAYS = 14

# Package managers want these to exist, and do not need their content.
_EXPECTED = re.compile(r"(^|/)(__init__\.py|README[^/]*|LICEN[CS]E[^/]*|src/(lib|main)\.rs)$")


@dataclass(frozen=True)
class Installed:
    folder: Path

    @property
    def project(self) -> Path:
        """What the install added to the project's folder, such as `.venv` or `node_modules`."""
        return self.folder / "project"

    @property
    def downloads(self) -> Path:
        return self.folder / "downloads"

    @property
    def mark(self) -> Path:
        """It exists once the install has succeeded, and is dated by the last use."""
        return self.folder.with_suffix(".done")


async def install(views: Views, tree: str) -> Installed | Completed | None:
    """The install for a tree, or its failure. None if none is kept and the user allows no new one."""
    if not views.settings.install:
        return None
    inputs = (await in_thread(_dependency_tree, views.trees, tree, views.settings.install), tree)
    candidates = {source: Installed(_cache() / _key(views, source)) for source in inputs}
    for installed in candidates.values():
        if installed.mark.exists():
            with suppress(OSError):
                installed.mark.touch()
            return installed
    if "install" not in views.settings.allowed:
        return None
    await in_thread(_erase_unused)
    for source, installed in candidates.items():
        async with _alone(installed.folder.with_suffix(".lock")):
            if installed.mark.exists() or (done := await _run(views, source, installed)).status == 0:
                return installed
    return done.as_failure_of("install")


def _cache() -> Path:
    return Path(os.environ.get("REBUT_CACHE_DIR") or user_cache_path("rebut")).resolve() / "installs"


def _key(views: Views, tree: str) -> str:
    settings = views.settings
    facts = (tree, settings.install, sorted(settings.env.items()), sys.platform, platform.machine())
    return sha256(ascii((*facts, environment.runtimes())).encode()).hexdigest()[:32]


def _dependency_tree(trees: Trees, tree: str, command: str) -> str:
    nodes, named = trees.nodes(tree), {os.path.normpath(word) for word in re.findall(r"[\w./-]+", command)}
    files = {path: (FILE, b"") for path in nodes if _EXPECTED.search(path)}
    wanted = trees.read_many(tree, (path for path in nodes if path in named or is_dependency_file(path)))
    return trees.save(files | {path: (nodes[path].mode, data) for path, data in wanted.items()})


async def _run(views: Views, tree: str, installed: Installed) -> Completed:
    settings, temp = views.settings, installed.folder / "temp"
    await in_thread(erase, installed.folder)
    try:
        checkout = await in_thread(check_out, views.trees, tree, installed.project, {})
        copies.link_live_folders(checkout.live_folders, checkout.folder)
        temp.mkdir()
        env = environment.for_install(settings, temp, installed.downloads)
        async with views.policy(
            env | toolchains.download_variables(installed.downloads), network=True
        ) as policy:
            policy.cwd = installed.project
            policy.hidden.append(views.root)
            policy.readable += checkout.live_folders.values()
            policy.writable.append(installed.folder)
            policy.shown_as[installed.project] = str(views.root)
            add_project_programs(policy, views, ())
            command = Command(settings.install, settings.guard_seconds)
            done = await commands.run(command, policy, views.backend, settings)
        if done.status == 0 and not installed.project.is_symlink():
            # Without the sources, nothing can import them in place of a view's.
            await in_thread(_remove_inputs, installed, list(views.trees.nodes(tree)))
            installed.mark.touch()
        return done
    finally:
        await in_thread(erase, temp if installed.mark.exists() else installed.folder)


def _remove_inputs(installed: Installed, paths: list[str]) -> None:
    erase(installed.project / ".git")
    disk.remove(installed.project, (path for path in paths if not (installed.project / path).is_dir()))


def _erase_unused() -> None:
    for mark in _cache().glob("*.done"):
        with suppress(OSError):
            if time.time() - mark.stat().st_mtime > KEPT_DAYS * 86_400:
                mark.unlink()
                erase(mark.with_suffix(""))


@asynccontextmanager
async def _alone(lock: Path) -> AsyncIterator[None]:
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("w") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(0.1)
        yield
