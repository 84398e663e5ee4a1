"""Starting a fix. It is logged as a pair, with no seats where the verified fixes leave nothing to do."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from typing import Unpack

from rebut.core.tasks import Guard
from rebut.engine.launcher import Launcher, Options
from rebut.engine.project import Project, Root
from rebut.engine.result import Result
from rebut.errors import InputError, RebutError
from rebut.formats.pair.checkout import Checkout
from rebut.formats.pair.events import Fixing, Terms
from rebut.formats.pair.fixing import draft
from rebut.formats.pair.fixing.plan import Plan
from rebut.formats.pair.fixing.review import Review, Target
from rebut.formats.pair.running import open_pair, require_no_other, run
from rebut.formats.pair.start import assign, flags_of, guarded
from rebut.git.frozen import Base
from rebut.sandbox import find_sandbox


def fix(
    id: str,
    findings: Sequence[str] = (),
    *,
    keep_tests: bool = False,
    max_rounds: int | None = None,
    guards: Sequence[str] = (),
    **options: Unpack[Options],
) -> Result:
    """Fix what a verify found: the `findings` named, or else every critical or major one that stands.

    Verified fixes are applied with no model call, and a pair takes the other findings. A recheck ends it.
    """
    flags, own_guards = flags_of(max_rounds, None), Guard.each_of(guards)
    with Project(options.get("root")) as project, Launcher(project, options) as launcher:
        require_no_other(project)
        review, checkout = Review(project.result(id)), Checkout(project.root)
        targets = review.targets([findings] if isinstance(findings, str) else findings)
        review.require_same_code(checkout)
        _require_fixes_apply(review, targets, checkout)
        plan = asyncio.run(_plan(launcher, checkout, targets, keep_tests=keep_tests))
        terms = guarded(Terms(pair="fix"), own_guards or review.guards, launcher).model_copy(update=flags)
        if plan.given:
            # Before any file is written: there may be no agent to be had.
            assign(launcher, terms, None)
            launcher.prepare()
        fixing = Fixing(
            review=review.result.id,
            format=review.result.format,
            applied={target.id: target.finding for target in plan.applied},
            given={target.id: target.finding for target in plan.given},
            keeps_tests=keep_tests,
            kept=plan.kept,
            edit=plan.draft.save() if plan.draft.files else None,
        )
        task = f"Fix {', '.join(fixing.given or fixing.applied)} of the review {fixing.review}."
        opened = checkout.opening(launcher, task, terms, Base("the files before the fix", "", plan.tree))
        # Logged first, so that even a fix that is killed half-way can be undone.
        own_id = open_pair(launcher, opened.model_copy(update={"fixing": fixing}))
        if fixing.edit:
            draft.write(checkout, *fixing.edit)
        return run(launcher, own_id)


def reproduced(id: str, findings: Sequence[str], root: Root) -> list[str]:
    """The findings of this fix that have a reproduction to keep."""
    with Project(root) as project:
        return [target.id for target in Review(project.result(id)).targets(findings) if target.reproduction]


def _require_fixes_apply(review: Review, targets: Sequence[Target], checkout: Checkout) -> None:
    for target in targets:
        try:
            draft.Draft(checkout).replace(target.verified_fix)
        except InputError as error:
            raise InputError(
                f"The fix of {target.id} no longer applies: {error} No file was changed. "
                f"Run `rebut recheck {review.result.id}` to see what is still open, or name other findings."
            ) from None


async def _plan(
    launcher: Launcher, checkout: Checkout, targets: Sequence[Target], *, keep_tests: bool
) -> Plan:
    found = await find_sandbox(checkout.root, unconfined=launcher.unconfined, settings=launcher.config.run)
    with closing(found) as sandbox:
        if not sandbox.can_run:
            raise RebutError(f"A fix cannot be tested here, so no file was changed. {sandbox.advice}")
        plan = Plan(checkout.freeze(), sandbox, draft.Draft(checkout))
        await plan.take(targets)
        if keep_tests:
            await plan.keep_tests()
        return plan
