"""One seat's access to the project: its read and write tools, its commands, and its agent's program."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType

from rebut.core.access import Access
from rebut.errors import InputError, RebutError
from rebut.sandbox import environment
from rebut.sandbox.checkout import Checkout
from rebut.sandbox.files import Files, encode
from rebut.sandbox.home import private_home
from rebut.sandbox.policy import Policy
from rebut.sandbox.process import Completed, execute
from rebut.sandbox.program import Program, installation, link_chain, on_search_path
from rebut.sandbox.scan import Scan
from rebut.sandbox.scratch import erase
from rebut.sandbox.views import Views
from rebut.trees.credentials import credentials, home

MAX_COMMAND_BYTES = 100_000
MAX_COMMAND_OUTPUT = 200_000
MAX_AGENT_OUTPUT = 64_000_000
MAX_MEMORY_BYTES = 4 * 2**30
MAX_WRITTEN_FILE_BYTES = 2**30

# The NUL shows that the sandbox came up, so that its failure is never taken for the command's.
_START = r'printf "\0"; exec "$@"'
# The data limit and not the address space, of which Node, Go and Java reserve far more than they use.
_LIMITS = (
    f"{{ ulimit -c 0; ulimit -d {MAX_MEMORY_BYTES // 1024}; ulimit -f {MAX_WRITTEN_FILE_BYTES // 512}; }}"
)


class Workspace:
    def __init__(self, views: Views, access: Access, tree: str | None, *, refusal: str = "") -> None:
        self.root = views.root
        self.access = access
        self._views = views
        self._tree = None if access is Access.WRITE else tree
        self._files = Files(views.trees, self._tree)
        self._refusal = refusal or ("This seat may only read." if access is Access.READ else "")
        self._seat_copy: Checkout | None = None
        self._seat_lock = asyncio.Lock()

    @property
    def can_run(self) -> bool:
        return not self._refusal

    def paths(self) -> list[str]:
        return self._files.paths()

    def read(self, path: str) -> str:
        return self._files.read(path)

    def write(self, path: str, text: str) -> None:
        if self.access is not Access.WRITE:
            raise InputError("This seat may not change files.")
        self._files.write(path, text)

    async def run(
        self, command: str, *, files: Mapping[str, str] = MappingProxyType({}), timeout: float = 60
    ) -> Completed:
        """Run bash in a fresh view with `files` laid over it; for a WRITE seat with none, in the project."""
        if self._refusal:
            raise RebutError(self._refusal)
        script = command.encode(errors="replace")
        if b"\0" in script or len(script) > MAX_COMMAND_BYTES:
            raise InputError(
                f"A command is text of at most {MAX_COMMAND_BYTES:,} bytes. Put the rest in a file."
            )
        laid = {self._files.locate(path): encode(text, path) for path, text in files.items()}
        async with self._policy(environment.for_command(), network=False) as (policy, stack):
            await self._enter_view(policy, stack, files=laid)
            if policy.cwd != self.root:
                # Code that still names the original must fail, not pass for the copy's.
                policy.hidden.append(self.root)
            fallback = environment.fallback_programs(self._views.scratch.folder / "bin")
            policy.readable.append(fallback)
            first = environment.project_programs(self.root, policy.cwd)
            policy.env["PATH"] = os.pathsep.join([*first, policy.env["PATH"], str(fallback)])
            shell = ["/bin/sh", "-c", f"{_LIMITS} 2>/dev/null; {_START}", "sh", "bash", "-c", script.decode()]
            argv = self._wrap(policy, shell)
            policy.env |= environment.caches(policy.env["TMPDIR"])
            done = await execute(
                argv,
                cwd=policy.cwd,
                env=policy.env,
                max_output=MAX_COMMAND_OUTPUT,
                interleave=True,
                timeout=timeout,
            )
        output = _started(done).stdout
        for path, name in ((policy.cwd, self.root), (policy.temp, "/tmp"), (fallback, "/tmp/bin")):
            output = output.replace(str(path), str(name))
        return replace(done, stdout=output)

    async def launch(self, program: Program) -> Completed:
        """Run an agent's program, with the network and the user's environment. Cancel it to stop it."""
        async with self._policy(environment.for_agent(program.env), network=True) as (policy, stack):
            await self._enter_view(policy, stack, program=program)
            self._allow_program(program, policy)
            if policy.home_files and self._views.backend.needs_private_home:
                stack.enter_context(private_home(policy))
            argv = self._wrap(policy, ["/bin/sh", "-c", _START, "sh", *program.argv])
            done = await execute(
                argv,
                cwd=policy.cwd,
                env=policy.env,
                max_output=MAX_AGENT_OUTPUT,
                stdin=program.stdin,
                may_overflow=False,
            )
        return _started(done)

    @contextmanager
    def private_folder(self) -> Iterator[Path]:
        """For a program's settings, which may hold keys. It is hidden from all that do not name it."""
        folder = self._views.scratch.new()
        try:
            yield folder
        finally:
            erase(folder)

    @asynccontextmanager
    async def _policy(
        self, env: dict[str, str], *, network: bool
    ) -> AsyncIterator[tuple[Policy, AsyncExitStack]]:
        scratch = self._views.scratch
        try:
            async with AsyncExitStack() as stack:
                folder = scratch.new()
                stack.push_async_callback(asyncio.to_thread, erase, folder)
                policy = Policy(self.root, folder / "tmp", network, env)
                policy.temp.mkdir()
                policy.env["TMPDIR"] = str(policy.temp)
                policy.hidden += [scratch.shared, *(path for path in credentials() if path != self.root)]
                needs = [home(), *on_search_path(env["PATH"])]
                policy.readable += [path for path in needs if not path.is_relative_to(self.root)]
                yield policy, stack
        except OSError as error:
            raise RebutError(f"The sandbox failed: {error}. Check the free space and modes there.") from None

    async def _enter_view(
        self,
        policy: Policy,
        stack: AsyncExitStack,
        *,
        files: Mapping[str, bytes] = MappingProxyType({}),
        program: Program | None = None,
    ) -> None:
        views, backend = self._views, self._views.backend
        writes = self.access is Access.WRITE and not files
        copy = None
        if writes and views.can_open_project:
            await stack.enter_async_context(self._seat_lock)
            stack.enter_context(views.real(policy, await views.scan()))
        elif self.access is Access.READ and self._tree is None and views.can_show_project:
            await views.live(policy)
        elif backend.mounts and not writes:
            await views.mounted(policy, await self._frozen(), files)
        else:
            if program:
                copy, found = await self._copy_for_seat(stack)
            else:
                copy, found = await views.copy(
                    await self._frozen(), policy.temp.with_name("view") / self.root.name
                )
            views.copied(policy, copy, found, files)
        if program and program.blanked:
            views.blank(policy, program.blanked)
        if copy and writes:
            await stack.enter_async_context(views.changes_applied(policy, copy))

    async def _copy_for_seat(self, stack: AsyncExitStack) -> tuple[Checkout, Scan]:
        """Always at one path, by which agents find their sessions. A live tree is copied anew each time."""
        async with AsyncExitStack() as turn:
            await turn.enter_async_context(self._seat_lock)
            if self._seat_copy is None or self._tree is None:
                await asyncio.to_thread(erase, self._seat_folder)
                self._seat_copy, found = await self._views.copy(await self._frozen(), self._seat_folder)
            else:
                found = await self._views.scan()
            if self._tree is None:
                stack.push_async_exit(turn.pop_all())
            return self._seat_copy, found

    def _allow_program(self, program: Program, policy: Policy) -> None:
        """Let the program read its installation and write its own state."""
        needs = installation(program.argv[0], policy.env["PATH"])
        needs += [step for path in program.readable for step in link_chain(path)]
        for path in needs:
            if not path.is_relative_to(self.root) or self._views.lacks(policy, path):
                policy.readable.append(path)
        for path in program.state:
            *links, real = link_chain(path)
            policy.readable += links
            if not real.exists() and not real.suffix:
                real.mkdir(mode=0o700, parents=True, exist_ok=True)
            policy.hidden = [other for other in policy.hidden if other != real]
            (policy.home_files if real.parent == home() and not real.is_dir() else policy.writable).append(
                real
            )

    def _wrap(self, policy: Policy, argv: Sequence[str]) -> list[str]:
        policy.env["PWD"] = str(policy.cwd)
        return self._views.backend.wrap(policy, argv)

    async def _frozen(self) -> str:
        return self._tree or await asyncio.to_thread(self._views.trees.freeze)

    @cached_property
    def _seat_folder(self) -> Path:
        return self._views.scratch.new() / (self.root.name or "project")


def _started(done: Completed) -> Completed:
    before, mark, after = done.stdout.partition("\0")
    if not mark and not done.timed_out:
        raise RebutError(f"The sandbox could not start: {done.output.strip()} Run `rebut doctor`.")
    return replace(done, stdout=before + after)
