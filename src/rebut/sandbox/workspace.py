"""A project's sandbox, and each seat's access through it: files, commands and the agent's program."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType

from rebut.config import RunSettings
from rebut.core.steps import Access
from rebut.errors import InputError, RebutError, some_of
from rebut.git.frozen import Trees
from rebut.git.logins import Place
from rebut.sandbox import environment, process, reading
from rebut.sandbox.backends import Plain, choose_backend
from rebut.sandbox.builds import Build, Builds
from rebut.sandbox.checkout import Checkout
from rebut.sandbox.dependencies import stale_files
from rebut.sandbox.files import Files, encode
from rebut.sandbox.homes import private_home
from rebut.sandbox.policy import Backend, Policy
from rebut.sandbox.process import Command, Completed, Connection, Limits, connect, execute, in_thread
from rebut.sandbox.scratch import erase
from rebut.sandbox.tools import BASE_VARIABLE, installation
from rebut.sandbox.views import Views

MAX_AGENT_OUTPUT = 64_000_000

# The NUL shows that the sandbox came up, so that its failure is never taken for the program's.
_START = r'printf "\0"; exec "$@"'
_NOTHING: Mapping[str, str] = MappingProxyType({})


@dataclass(frozen=True)
class Program:
    argv: Sequence[str]
    stdin: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables that are set for it."""
    variables: Sequence[str] = ()
    """Names or globs of the user's variables that it gets."""
    logins: Sequence[Place] = ()
    """What is copied into its home folder."""
    home: Path | None = None
    """A home folder that lasts between launches. Without one, it gets a new one each time."""
    readable: Sequence[Path] = ()
    """Paths that stay readable wherever they are."""
    blanked: Sequence[str] = ()
    """Globs of the project's files that it would run whatever it is told, and so must not be able to read."""


class Workspace(Files):
    """One seat's access to the project. `Sandbox.workspace` makes it."""

    def __init__(
        self, views: Views, builds: Builds, access: Access, tree: str | None, base: str | None, advice: str
    ) -> None:
        writable = access is Access.WRITE
        super().__init__(views.trees, None if writable else tree, views.hidden_in, writable=writable)
        self.access = access
        self.run_seconds = views.settings.timeout
        self._views, self._builds, self._tools = views, builds, views.tools
        self._base = base
        self._sandbox_advice = advice
        self._refusal = advice or ("This seat may only read." if access is Access.READ else "")
        self._seat_copies: dict[str, Checkout] = {}
        self._copying = asyncio.Lock()
        self._seat_lock = asyncio.Lock()

    @property
    def can_run(self) -> bool:
        return not self._refusal

    async def run(
        self,
        command: str,
        *,
        files: Mapping[str, str | bytes] = _NOTHING,
        timeout: float | None = None,
        env: Mapping[str, str] = _NOTHING,
        collect: Sequence[str] = (),
        despite_setup: bool = False,
    ) -> Completed:
        """Run bash in a fresh view with `files` laid over it; for a WRITE seat with none, in the project.

        If one of `files` replaces a file of the tree, the project's `build` runs again first. `timeout`
        leaves out the setup steps. `collect` holds globs of files to read back, if the command wrote them.
        With `despite_setup` it runs even if a step fails; after a failed rebuild, without the output.
        """
        if self._refusal:
            raise RebutError(self._refusal)
        views, settings = self._views, self._views.settings
        line, seconds = process.checked(command), self.run_seconds if timeout is None else timeout
        job = Command(
            line, seconds, start=settings.start, despite_setup=despite_setup, env=env, collect=collect
        )
        added = {self.locate(path): encode(text, path) for path, text in files.items()}
        async with views.policy(environment.for_command(settings)) as policy, AsyncExitStack() as stack:
            failure = None
            if self.access is Access.WRITE and not added:
                checkout, folders = await self._enter_project(policy, stack)
            else:
                build = await self._builds.of(tree := await self._frozen())
                failure, folders = build.failure, list(build.checkout.live_folders)
                replaces = not views.trees.nodes(tree).keys().isdisjoint(added)
                if settings.build and replaces and not (failure and failure.failed_step == "install"):
                    await build.wait_for_next_second()
                    job, failure = replace(job, build=settings.build, built=build.outputs), None
                if failure and not despite_setup:
                    return replace(failure, limits=self._limits(policy, env, failure))
                checkout = await self._enter_build(policy, stack, build, added)
            self._tools.for_command(policy, checkout, folders, line)
            if BASE_VARIABLE in line or any(BASE_VARIABLE.encode() in data for data in added.values()):
                await self._add_base(policy)
            if settings.start and (policy.network or not views.backend.has_namespaces):
                await stack.enter_async_context(views.shared_ports)
            done = await process.run(job, policy, views.backend, settings)
        output = process.as_note(failure) + done.stdout if failure else done.stdout
        return replace(done, stdout=output, limits=self._limits(policy, env, done))

    async def launch(self, program: Program) -> Completed:
        """Run an agent's program, with the network. Cancel it to stop it."""
        async with self._prepared(program) as (argv, policy):
            done = await execute(
                argv, policy, max_output=MAX_AGENT_OUTPUT, stdin=program.stdin, may_overflow=False
            )
        before, mark, after = done.stdout.partition("\0")
        if not mark:
            raise process.could_not_start(done.output)
        unread = self._unread(policy, done)
        return replace(done, stdout=before + after, limits=Limits(network=True, unread=unread))

    @asynccontextmanager
    async def connect(self, program: Program) -> AsyncIterator[Connection]:
        """Like `launch`, for a program that is talked to. All its processes end with the block."""
        async with (
            self._prepared(program) as (argv, policy),
            connect(argv, policy, max_line=MAX_AGENT_OUTPUT) as connection,
        ):
            if await connection.stdout.read(1) != b"\0":
                raise process.could_not_start(await connection.stderr())
            yield connection

    @contextmanager
    def private_folder(self) -> Iterator[Path]:
        """For a program's settings, which may hold keys. It is hidden from all that do not name it."""
        folder = self._views.scratch.new()
        try:
            yield folder
        finally:
            erase(folder)

    @asynccontextmanager
    async def _prepared(self, program: Program) -> AsyncIterator[tuple[list[str], Policy]]:
        if self._sandbox_advice:
            raise InputError(f"{self._sandbox_advice} A model's API or the local model needs no sandbox.")
        views = self._views
        env = environment.for_agent(views.settings, program.variables, program.env)
        async with views.policy(env, network=True) as policy, AsyncExitStack() as stack:
            if self.access is Access.WRITE:
                checkout, _ = await self._enter_project(policy, stack, program.blanked)
            else:
                checkout = await self._enter_seat_view(policy, stack)
                views.blank(policy, program.blanked)
            policy.env["GOCACHE"] = environment.caches(policy.env["TMPDIR"])["GOCACHE"]
            if checkout:
                self._tools.for_view(policy, checkout)
            await self._add_base(policy)
            self._allow_program(program, policy)
            (folder := program.home or policy.temp.with_name("home")).mkdir(exist_ok=True)
            await stack.enter_async_context(private_home(policy, folder, program.logins))
            policy.env["PWD"] = str(policy.cwd)
            yield views.backend.wrap(policy, ["/bin/sh", "-c", _START, "sh", *program.argv]), policy

    async def _enter_project(
        self, policy: Policy, stack: AsyncExitStack, blanked: Sequence[str] = ()
    ) -> tuple[Checkout | None, list[str]]:
        """Make the project writable. Returns its stand-in copy, if any, and its dependency folders."""
        views = self._views
        if views.can_open_project:
            await stack.enter_async_context(self._seat_lock)
            stack.enter_context(views.writable_project(policy, found := await views.scan()))
            views.blank(policy, blanked)
            return None, found.dependencies
        copy = await self._enter_live_copy(policy, stack)
        views.blank(policy, blanked)
        await stack.enter_async_context(views.changes_applied(policy, copy))
        return copy, list(copy.live_folders)

    async def _enter_build(
        self, policy: Policy, stack: AsyncExitStack, build: Build, files: Mapping[str, bytes]
    ) -> Checkout:
        if self._views.backend.overlays:
            self._views.mounted(policy, build.checkout, files)
            return build.checkout
        copy = await stack.enter_async_context(self._builds.copy_for_command(build))
        self._views.copied(policy, copy, await self._views.scan(), files)
        return copy

    async def _enter_seat_view(self, policy: Policy, stack: AsyncExitStack) -> Checkout | None:
        views = self._views
        if self.access is Access.READ and self._tree is None and views.can_show_project:
            await views.read_only_project(policy)
            return None
        if views.backend.overlays:
            return await self._enter_build(policy, stack, await self._builds.of(await self._frozen()), {})
        if self._tree is None:
            return await self._enter_live_copy(policy, stack)
        copy = await self._seat_copy(self._tree)
        views.copied(policy, copy, await views.scan(), {})
        return copy

    async def _enter_live_copy(self, policy: Policy, stack: AsyncExitStack) -> Checkout:
        """A fresh copy of the live project, always at one path: agents find their sessions by the path."""
        await stack.enter_async_context(self._seat_lock)
        await in_thread(erase, self._seat_folder)
        copy = await self._views.unbuilt_copy(await self._frozen(), self._seat_folder)
        self._views.copied(policy, copy, copy.origins[self.root], {})
        return copy

    async def _seat_copy(self, tree: str) -> Checkout:
        async with self._copying:
            if tree not in self._seat_copies:
                self._seat_copies[tree] = await self._builds.copy_for_seat(tree)
        return self._seat_copies[tree]

    async def _add_base(self, policy: Policy) -> None:
        if self._base:
            if self._views.backend.overlays:
                base = (await self._builds.of(self._base)).checkout
            else:
                base = await self._seat_copy(self._base)
            self._views.beside(policy, base)
            self._tools.for_base(policy, base)

    def _allow_program(self, program: Program, policy: Policy) -> None:
        """Let the program read its installation, and the files that it is given."""
        installed = installation(program.argv[0], policy.env["PATH"])
        reading.allow_tools(policy, (path for path in installed if not path.is_relative_to(self.root)))
        inside = [path for path in installed if path.is_relative_to(self.root)]
        for path in (*inside, *reading.existing(program.readable)):
            if not path.is_relative_to(self.root) or self._views.lacks(policy, path):
                policy.readable.append(path)

    def _unread(self, policy: Policy, done: Completed) -> tuple[str, ...]:
        is_missed = done.status != 0 and self._views.backend.confines
        # An agent's `~` is its private home.
        said = done.output.replace(policy.env.get("HOME") or "~", str(Path.home())) if is_missed else ""
        return reading.missed(policy, said, self.root)

    def _limits(self, policy: Policy, env: Mapping[str, str], done: Completed) -> Limits:
        backend, settings = self._views.backend, self._views.settings
        no_loopback = backend.loopback_advice(policy)
        return Limits(
            network=policy.network or not backend.confines,
            loopback=not no_loopback,
            loopback_advice=no_loopback,
            dropped_variables=frozenset(os.environ).difference(policy.env, settings.env, env),
            unread=self._unread(policy, done),
        )

    async def _frozen(self) -> str:
        return self._tree or await asyncio.to_thread(self._views.trees.freeze)

    @cached_property
    def _seat_folder(self) -> Path:
        return self._views.scratch.new() / "tree"


class Sandbox:
    def __init__(self, trees: Trees, backend: Backend, settings: RunSettings, advice: str = "") -> None:
        self.name = backend.name
        self.trees = trees
        self.advice = advice
        """Why commands cannot be run, and how to change that; empty when they can."""
        self.can_run = not advice
        self.run_seconds = settings.timeout
        self.guard_seconds = settings.guard_seconds
        self._views = Views(trees, backend, settings)
        self._builds = Builds(self._views, can_run=self.can_run)

    def workspace(self, access: Access, tree: str | None = None, base: str | None = None) -> Workspace:
        """A seat's access to a frozen tree, or to the live one. A WRITE seat always gets the live one.

        With `base`, its commands and its program also find that tree at `$REBUT_BASE`.
        """
        return Workspace(self._views, self._builds, access, tree, base, self.advice)

    async def lacks(self, tree: str, base: str | None, command: str, *, is_needed: bool = False) -> str:
        """What a run on `tree` would not have of the tree's own, and how to get it; empty if nothing.

        Many projects have a submodule or an LFS file that no test uses. So one that the base has just the
        same counts only if it `is_needed`.
        """
        build = await self._builds.of(tree)
        checkout, settings = build.checkout, self._views.settings
        changed = [f"{c.path}/" for c in self.trees.changes(base, tree)] if base and checkout.missing else []
        if missing := [
            path for path in checkout.missing if is_needed or f"{path}/".startswith(tuple(changed))
        ]:
            return (
                f"The content of {some_of(missing, 5)} is not on this machine. With that revision "
                "checked out, run `git lfs pull` or `git submodule update --init --recursive`."
            )
        if checkout.downloads or (build.failure and build.failure.failed_step == "install"):
            return ""
        folders = self._views.tools.packages(checkout, command)
        if not (stale := await asyncio.to_thread(stale_files, self.trees, tree, base, folders)):
            return ""
        step = "pass" if settings.install else "set `install` in [run] of rebut.toml and pass"
        return (
            f"The installed packages may not match {some_of(stale, 5)}. Install the project's dependencies "
            f"again, or {step} `--allow install` so that each tree gets its own."
        )

    def close(self) -> None:
        self._builds.clear()
        self._views.scratch.close()


async def find_sandbox(
    root: Path, *, unconfined: bool = False, settings: RunSettings | None = None, trees: Trees | None = None
) -> Sandbox:
    """The best sandbox that works here. Pass the `trees` of `root` to share what they have read from git."""
    trees = trees or Trees(root)
    backend, advice = (Plain("unconfined"), "") if unconfined else await choose_backend(trees.root)
    return Sandbox(trees, backend, settings or RunSettings(), advice)


async def run_outside(
    trees: Trees, settings: RunSettings, line: str, *, env: Mapping[str, str], collect: Sequence[str]
) -> Completed:
    """Run `build`, `start` and a command as the user would: in the project, with no sandbox."""
    views = Views(trees, Plain("outside"), settings)
    with closing(views.scratch):
        temp = views.scratch.new() / "tmp"
        temp.mkdir()
        policy = Policy(
            trees.root, temp, env={"PATH": os.defpath, **os.environ, "TMPDIR": str(temp)}, capped=False
        )
        views.tools.add_programs(policy, (await views.scan()).dependencies)
        job = Command(line, settings.guard_seconds, settings.build, settings.start, env=env, collect=collect)
        return await process.run(job, policy, views.backend, settings)
