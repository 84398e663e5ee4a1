"""Starting a verify, and rerunning its proofs later.

Each has two halves. The first reads the checkout and gives an order. The second needs only the log and the
frozen trees, so a team's server can carry it out.
"""

from dataclasses import dataclass, replace

from rebut.checks.scope import read_scope
from rebut.commands import findings, following
from rebut.commands.checkout import finish_writing
from rebut.commands.code import Code, code_now, find_code, fixed_scope, listing, paths_in, team_rules
from rebut.commands.estimate import Estimate, estimate_of
from rebut.commands.launcher import Launcher, archive_folder, new_id
from rebut.commands.project import Project
from rebut.commands.pruning import run_and_prune
from rebut.commands.requests import RecheckRequest, VerifyRequest, checked_id
from rebut.core.scope import ReadScope, ScopeRead
from rebut.core.tasks import Guard
from rebut.engine.result import Result
from rebut.errors import InputError
from rebut.formats.verify.course import USUAL_ROUNDS, debater_names
from rebut.formats.verify.debate import Verify, subject_key
from rebut.formats.verify.events import EXPLORER, SYNTHESIZER, Memory, VerifyOpened
from rebut.formats.verify.waivers import Waiver
from rebut.text.quoting import printable

MOST_ROOM = 60_000
"""Tokens of code in one brief, for any model: a reviewer's care thins out long before its context does."""
ASK_ABOVE_TOKENS = 500_000

_MOST_SEARCHED = 200


@dataclass(frozen=True)
class Found:
    """What a checkout adds to a request."""

    code: Code
    follows: tuple[str, ...]
    """The verifies of the log whose findings are taken over."""
    waivers: tuple[Waiver, ...]
    """Those in the file on disk."""
    imported: Memory = Memory()
    scope: ScopeRead | None = None
    """From a team's client, since only a checkout knows its line ends and its encrypted files."""


@dataclass(frozen=True)
class VerifyOrder:
    request: VerifyRequest
    """With its paths from the project's root, and with what `rebut.toml` adds."""
    found: Found


@dataclass(frozen=True)
class RecheckOrder:
    request: RecheckRequest
    found: Found


def verify(project: Project, request: VerifyRequest) -> Result:
    """Debate a question about the code, or a change. With neither, judge the branch against the main one."""
    return project.perform(start_verify, _order(project, request))


def estimate(project: Project, request: VerifyRequest) -> Estimate:
    """What `verify` would cost with the same arguments. It calls nobody, and opens no debate."""
    return project.perform(estimate_verify, _order(project, request))


def recheck(project: Project, request: RecheckRequest) -> Result:
    """With no `id`, of this branch's last verify. It passes only when nothing counted is open or stale."""
    project.trees.refuse_tracked_state()
    finish_writing(project)
    named = _last_here(project) if request.id is None else following.verify_named(project, request.id)
    earlier = following.successors(project, named)
    # A review may have ended since it was last rechecked.
    last = next((verify for verify in earlier if not verify.opened.is_recheck), earlier[0])
    code = code_now(project.trees, last.opened)
    guards = request.guards or (() if last.opened.guards else project.config(code.base).guards)
    found = Found(code, tuple(verify.id for verify in earlier), findings.on_disk(project))
    return project.perform(start_recheck, RecheckOrder(replace(request, id=last.id, guards=guards), found))


def start_verify(project: Project, order: VerifyOrder) -> Result:
    request, code = order.request, order.found.code
    goal, paths = request.question or "", tuple(map(str, request.paths))
    key = subject_key(code.tree, code.base, goal, paths)
    with project.launcher(request, code.base) as launcher:
        settled = project.log.find(format=Verify.format, key=key, flag="decided_by", limit=1)
        lineage = following.lineage_of(code, goal, paths)
        if settled and not request.again and not following.is_overtaken(project, settled[0].id, lineage):
            request.watcher.note(
                f"A person settled this very code in {settled[0].id}. --again debates it anew."
            )
            return project.result(settled[0].id)
        debate = _opening(project, launcher, order, prepare=True)
        if request.watcher.can_ask:
            _confirm_size(project, order, estimate_of(debate, launcher.agents))
        launcher.claim(debate.id)
        project.mailbox.open(Verify(debate.id), *debate.events)
        return run_and_prune(project, launcher, debate.id)


def estimate_verify(project: Project, order: VerifyOrder) -> Estimate:
    with project.launcher(order.request, order.found.code.base) as launcher:
        return estimate_of(_opening(project, launcher, order, prepare=False), launcher.agents)


def start_recheck(project: Project, order: RecheckOrder) -> Result:
    request, found, code = order.request, order.found, order.found.code
    last, id = following.verify_named(project, request.id or ""), new_id("recheck")
    with project.launcher(request, code.base) as launcher:
        scope = found.scope or scope_of(project, order)
        assert scope
        memory = following.remembered(project, found.follows, Memory(), code.tree)
        changes = {
            "tree": code.tree,
            "base": code.base,
            "revision": code.revision,
            "paths": _rechecked_paths(last),
            "listing": (),
            "guards": Guard.each_of(request.guards) or last.opened.guards,
            "waivers": findings.in_force(project, code, found.waivers),
            "record": archive_folder(id),
            "unconfined": launcher.unconfined,
            "require_runs": False,
            "is_recheck": True,
            "lineage": last.lineage or last.id,
            "notes": code.notes,
            "memory": memory.model_copy(update={"gaps": _gaps(last)}),
        }
        launcher.claim(id)
        project.mailbox.open(Verify(id), last.opened.model_copy(update=changes), scope)
        return run_and_prune(project, launcher, id)


def scope_of(project: Project, order: VerifyOrder | RecheckOrder) -> ScopeRead | None:
    """None where an explorer is to choose the files."""
    code = order.found.code
    if isinstance(order, RecheckOrder):
        last = following.verify_named(project, order.request.id or "")
        task = ReadScope(code.tree, code.base, _rechecked_paths(last), exclude=last.opened.exclude)
        return read_scope(project.trees, task)
    request = order.request
    if not (request.paths or code.base):
        return None
    task = ReadScope(code.tree, code.base, tuple(map(str, request.paths)), exclude=tuple(request.exclude))
    return fixed_scope(project.trees, task, code.base_name, staged=request.staged)


def _rechecked_paths(last: Verify) -> tuple[str, ...]:
    return last.opened.paths or (() if last.base else tuple(last.state.files))


def _confirm_size(project: Project, order: VerifyOrder, size: Estimate) -> None:
    limit = project.config(order.found.code.base).ask_above_tokens or ASK_ABOVE_TOKENS
    if size.input_tokens[0] > limit and not order.request.watcher.confirm(
        f"This is a large review: {size} Go on?"
    ):
        raise InputError("Nothing was started. For less, name PATHs, or give --exclude or --effort quick.")


def _order(project: Project, request: VerifyRequest) -> VerifyOrder:
    project.trees.refuse_tracked_state()
    finish_writing(project)
    goal, paths = printable(request.question or "").strip(), paths_in(project.root, request.paths)
    code = find_code(project.trees, request)
    config = project.config(code.base)
    for note in code.notes:
        request.watcher.note(note)
    follows, imported = following.followed(
        project, following.lineage_of(code, goal, paths), code, request.follows
    )
    request = replace(
        request,
        question=goal,
        paths=paths,
        follows=None,
        exclude=(*config.exclude, *request.exclude),
        guards=request.guards or config.guards,
        effort=request.effort or ("thorough" if request.rounds else config.effort),
        turn_timeout=request.turn_timeout or config.turn_timeout,
    )
    return VerifyOrder(request, Found(code, follows, findings.on_disk(project), imported))


def _opening(project: Project, launcher: Launcher, order: VerifyOrder, *, prepare: bool) -> Verify:
    """The debate with its first events. Nothing is logged yet."""
    request, found, code, trees = order.request, order.found, order.found.code, project.trees
    id = new_id(Verify.format) if request.id is None else checked_id(request.id)
    goal, paths, exclude = request.question or "", tuple(map(str, request.paths)), tuple(request.exclude)
    scope = found.scope or scope_of(project, order)
    memory = following.remembered(project, found.follows, found.imported, code.tree)
    effort = request.effort or "standard"
    debaters = debater_names(request.debaters, effort)
    if not scope or scope.files or memory.findings:
        launcher.assign([*debaters, EXPLORER, SYNTHESIZER])
    if prepare:
        launcher.prepare()
    seats = launcher.seats.values()
    opened = VerifyOpened(
        goal=goal,
        tree=code.tree,
        base=code.base,
        base_name=code.base_name,
        paths=paths,
        listing=() if scope else listing(trees, code.tree),
        debaters=debaters,
        rounds=request.rounds or USUAL_ROUNDS[effort],
        room=min([MOST_ROOM, *(seat.room or MOST_ROOM for seat in seats)]),
        guards=Guard.each_of(request.guards),
        require_runs=request.require_runs,
        waivers=findings.in_force(project, code, found.waivers),
        record=archive_folder(id),
        turn_timeout=launcher.turn_timeout,
        unconfined=launcher.unconfined,
        effort=effort,
        revision=code.revision,
        lineage=following.lineage_of(code, goal, paths),
        exclude=exclude,
        intent=code.intent,
        team_rules=team_rules(trees, code, scope),
        notes=code.notes,
        run_seconds=launcher.config.run.timeout,
        memory=memory,
    )
    if scope and not request.again:
        memory = following.with_unread(project, opened, scope, small=any(seat.small for seat in seats))
        # Whoever fills an open seat waits for a turn.
        if memory.unread or not any(seat.is_open for seat in seats):
            opened = opened.model_copy(update={"memory": memory})
    return Verify(id, (opened, *launcher.joins(), *([scope] if scope else [])))


def _last_here(project: Project) -> Verify:
    branch = project.trees.branch()
    for summary in project.log.find(format=Verify.format, limit=_MOST_SEARCHED):
        verify = following.verify_named(project, summary.id)
        if not (verify.base and verify.lineage) or verify.opened.revision.branch == branch:
            return verify
    raise InputError("This branch has no verify to recheck. Run `rebut verify`, or name one of `rebut list`.")


def _gaps(last: Verify) -> tuple[str, ...]:
    if not last.closed and not last.opened.is_recheck:
        return (f"{last.id} has not finished.",)
    if not (decided := last.state.decided):
        return tuple(last.review.reading_gaps)
    return () if decided.decision == "accept" else (f"A person said {decided.decision} to {last.id}.",)
