"""Which findings the verified fixes deal with, which are left to a pair, and which tests to keep."""

import posixpath
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from rebut.checks.runs import HANG_SECONDS, as_bytes
from rebut.core.evidence import HANGS, Replacement, Run
from rebut.core.steps import Access
from rebut.core.tasks import Files
from rebut.errors import InputError
from rebut.formats.pair.fixing.draft import Draft
from rebut.formats.pair.fixing.keeping import as_tests, is_test_source
from rebut.formats.pair.fixing.review import Target
from rebut.sandbox import Completed, Sandbox

_MOST_SAMPLES = 200


@dataclass
class Plan:
    tree: str
    sandbox: Sandbox
    draft: Draft
    applied: list[Target] = field(default_factory=list)
    given: list[Target] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)

    async def take(self, targets: Sequence[Target]) -> None:
        for target in sorted(targets, key=lambda target: not target.verified_fix):
            # Findings may be one fault, and then one fix is enough.
            is_done = await self._is_fixed(target) or self._apply(target)
            (self.applied if is_done else self.given).append(target)

    async def keep_tests(self) -> None:
        view = self.sandbox.workspace(Access.RUN, self.tree)
        tests = dict(view.read_many([*filter(is_test_source, view.paths())][:_MOST_SAMPLES]))
        seen: dict[str, str] = {}
        for target in (*self.applied, *self.given):
            if not (run := target.reproduction):
                continue
            alike = repr((run.command, run.files))
            if path := seen.get(alike) or await self._keep(target, run, tests):
                seen[alike] = self.kept[target.id] = path

    def _apply(self, target: Target) -> bool:
        try:
            self.draft.replace(target.verified_fix)
        except InputError:  # An earlier fix has taken its lines.
            return False
        return bool(target.verified_fix)

    async def _is_fixed(self, target: Target) -> bool:
        if not target.reproduction or not self.draft.files:
            return False
        return (await self._try(target.reproduction, as_bytes(self.draft.files))).status == 0

    async def _keep(self, target: Target, run: Run, tests: dict[str, str]) -> str | None:
        for guess in as_tests(target.finding, run, tests):
            [(wanted, text)] = guess.files.items()
            path = self._vacant(wanted)
            test = Run(command=guess.command.replace(wanted, path), files={path: text}, shows=run.shows)
            with suppress(InputError):
                if await self._shows_the_fault(test, is_fixed=target in self.applied):
                    self.draft.replace([Replacement(path=path, old="", new=text)])
                    return path
        return None

    def _vacant(self, path: str) -> str:
        folder, name = posixpath.split(path)
        stem = name.partition(".")[0].removesuffix("_test")
        others = (posixpath.join(folder, f"{stem}{n}{name.removeprefix(stem)}") for n in range(2, 100))
        return next(filter(self.draft.is_vacant, (path, *others)), path)

    async def _shows_the_fault(self, test: Run, *, is_fixed: bool) -> bool:
        """It fails as the reproduction does, and passes with the fix where there is one."""
        # A test that never ends would hold up every guard until the pair has fixed it.
        if test.shows == HANGS and not is_fixed:
            return False
        if (before := await self._try(test, {})).status == 0:
            return False
        return (
            (await self._try(test, as_bytes(self.draft.files))).status == 0
            if is_fixed
            else test.shows in before.output
        )

    async def _try(self, run: Run, files: Files) -> Completed:
        return await self.sandbox.workspace(Access.RUN, self.tree).run(
            run.command, files={**files, **run.files}, timeout=HANG_SECONDS if run.shows == HANGS else None
        )
