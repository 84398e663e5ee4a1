"""Starting a verify."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any, Unpack, cast

from rebut.core.scope import ReadScope
from rebut.core.tasks import Guard
from rebut.engine.launcher import Launcher, Options, archive_folder, checked_id, new_id
from rebut.engine.project import Project
from rebut.engine.queued import launcher_for
from rebut.engine.result import Result
from rebut.errors import InputError
from rebut.formats.verify import following, waiver_file
from rebut.formats.verify.code import Code, find_code, fixed_scope, listing, team_rules
from rebut.formats.verify.debate import Verify
from rebut.formats.verify.effort import USUAL_ROUNDS, debater_names
from rebut.formats.verify.estimating import Estimate, estimate_of
from rebut.formats.verify.events import Effort, VerifyOpened
from rebut.formats.verify.request import PathLike, Request, listed
from rebut.formats.verify.state import EXPLORER, SYNTHESIZER
from rebut.formats.verify.subject import subject_key
from rebut.git.frozen import Trees

MOST_ROOM = 60_000
"""Tokens of code in one brief, for any model: a reviewer's care thins out long before its context does."""
ASK_ABOVE_TOKENS = 500_000


def verify(
    question: str | None = None,
    paths: Sequence[PathLike] = (),
    *,
    base: str | None = None,
    head: str | None = None,
    staged: bool = False,
    committed: bool = False,
    pr: str | int | None = None,
    effort: Effort | None = None,
    rounds: int | None = None,
    debaters: int = 3,
    guards: Sequence[str] = (),
    exclude: Sequence[str] = (),
    require_runs: bool = False,
    id: str | None = None,
    again: bool = False,
    follows: PathLike | None = None,
    **options: Unpack[Options],
) -> Result:
    """Debate a question about the code, or a change. With neither, judge the branch against the main one."""
    request = Request(
        *(question, paths, base, head, staged, committed, pr, effort, rounds, debaters),
        *(guards, exclude, require_runs, id, again, follows),
    )
    with _launching(request, options) as (launcher, trees, code):
        project = launcher.project
        named = request.paths_in(project.root)
        key = subject_key(code.tree, code.base, request.goal, named)
        settled = [] if again else project.log.find(format=Verify.format, key=key, flag="decided_by", limit=1)
        lineage = following.lineage_of(code, request.goal, named)
        if settled and not following.is_overtaken(project, settled[0].id, lineage):
            launcher.watcher.note(
                f"A person settled this very code in {settled[0].id}. --again debates it anew."
            )
            return project.result(settled[0].id)
        debate = _opening(request, launcher, trees, code, prepare=True)
        if launcher.watcher.can_ask:
            _confirm_size(debate, launcher)
        launcher.claim(debate.id)
        project.mailbox.open(Verify(debate.id), *debate.events)
        return launcher.run(debate.id)


def estimate(question: str | None = None, paths: Sequence[PathLike] = (), **settings: Any) -> Estimate:
    """What `verify` would cost with the same arguments. It calls nobody, and opens no debate."""
    own = {field.name: settings.pop(field.name) for field in fields(Request) if field.name in settings}
    request = Request(question, paths, **own)
    with _launching(request, cast(Options, settings)) as (launcher, trees, code):
        return estimate_of(_opening(request, launcher, trees, code, prepare=False), launcher.agents)


@contextmanager
def _launching(request: Request, options: Options) -> Iterator[tuple[Launcher, Trees, Code]]:
    with Project(options.get("root")) as project:
        trees = Trees(project.root)
        trees.refuse_tracked_state()
        request.paths_in(project.root)
        code = find_code(trees, request)
        with launcher_for(project, options, config_tree=code.base) as launcher:
            tree, base = launcher.shareable(code.tree, code.base)
            yield launcher, trees, replace(code, tree=tree, base=base)


def _opening(request: Request, launcher: Launcher, trees: Trees, code: Code, *, prepare: bool) -> Verify:
    """The debate with its first events. Nothing is logged yet."""
    project, config, goal = launcher.project, launcher.config, request.goal
    id = new_id(Verify.format) if request.id is None else checked_id(request.id)
    paths, exclude = request.paths_in(project.root), (*config.exclude, *listed(request.exclude))
    for note in code.notes:
        launcher.watcher.note(note)
    task = ReadScope(code.tree, code.base, paths, exclude=exclude)
    scope = fixed_scope(trees, task, code.base_name, staged=request.staged) if paths or code.base else None
    waivers = waiver_file.in_force(project, trees, code.tree, code.base)
    lineage = following.lineage_of(code, goal, paths)
    earlier, imported = following.followed(project, lineage, code, request.follows)
    memory = following.remembered(project, earlier, imported, trees, code.tree)

    effort = request.effort or (None if request.rounds else config.effort)
    debaters = debater_names(request.debaters, effort)
    if not scope or scope.files or memory.findings:
        launcher.assign([*debaters, EXPLORER, SYNTHESIZER])
    if prepare:
        launcher.prepare()
    seats = launcher.seats.values()
    has_open_seat = any(seat.is_open for seat in seats)
    # Programs that fill a seat, or that give --rounds, were written for the course of release 0.1.
    effort = effort or (None if request.rounds or has_open_seat else "standard")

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
        guards=Guard.each_of(request.guards or config.guards),
        require_runs=request.require_runs,
        waivers=tuple(waivers),
        record=archive_folder(id),
        turn_timeout=launcher.turn_timeout,
        unconfined=launcher.unconfined,
        effort=effort,
        revision=code.revision,
        lineage=lineage,
        exclude=exclude,
        intent=code.intent,
        team_rules=team_rules(trees, code, scope),
        notes=code.notes,
        run_seconds=config.run.timeout,
        memory=memory,
    )
    if effort and scope and not request.again:
        spared = following.spared(project, opened, trees, scope, small=any(seat.small for seat in seats))
        # Whoever fills an open seat waits for a turn.
        if spared.unread or not has_open_seat:
            opened = opened.model_copy(update={"memory": spared})
    return Verify(id, (opened, *launcher.joins(), *([scope] if scope else [])))


def _confirm_size(debate: Verify, launcher: Launcher) -> None:
    size = estimate_of(debate, launcher.agents)
    is_large = size.input_tokens[0] > (launcher.config.ask_above_tokens or ASK_ABOVE_TOKENS)
    if is_large and not launcher.watcher.confirm(f"This is a large review: {size} Go on?"):
        raise InputError("Nothing was started. For less, name PATHs, or give --exclude or --effort quick.")
