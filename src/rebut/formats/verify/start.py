"""Starting a verify, and waiving what it found."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from rebut.checks.scope import read_scope
from rebut.core.code import Guard
from rebut.core.quoting import printable
from rebut.core.scope import ReadScope, ScopeRead
from rebut.engine.launcher import Launcher, Options, archive_folder, checked_id, new_id
from rebut.engine.project import Project, Root
from rebut.engine.result import Result
from rebut.engine.steering import require_reason
from rebut.errors import InputError
from rebut.formats.verify import waiver_file
from rebut.formats.verify.rules.cases import faults_found
from rebut.formats.verify.rules.debate import Verify
from rebut.formats.verify.rules.events import VerifyOpened
from rebut.formats.verify.rules.state import EXPLORER, SYNTHESIZER, debater_names, subject_key
from rebut.trees.frozen import Trees
from rebut.trees.secrets import is_hidden

MAX_ROUNDS = 20
MAX_DEBATERS = 15
MAX_GOAL_CHARS = 50_000
MOST_ROOM = 60_000
"""Tokens of code in one brief, for any model: a reviewer's care thins out long before its context does."""

PathLike = str | os.PathLike[str]


def verify(
    question: str | None = None,
    paths: Sequence[PathLike] = (),
    *,
    base: str | None = None,
    committed: bool = False,
    rounds: int = 2,
    debaters: int = 3,
    guards: Sequence[str] = (),
    require_runs: bool = False,
    id: str | None = None,
    again: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Debate a question about the code. `paths` or `base` fix the scope; with neither, an explorer does."""
    goal = printable(question or "").strip()
    _check_settings(goal, bool(paths) or base is not None, rounds, debaters, guards)
    id = new_id(Verify.format) if id is None else checked_id(id)
    with Project(options.get("root")) as project:
        trees = Trees(project.root)
        trees.refuse_tracked_state()
        named = tuple(dict.fromkeys(_in_project(path, project.root) for path in _listed(paths)))
        fork = None if base is None else trees.base(base)
        base_tree = fork.tree if fork else None
        with Launcher(project, options, config_tree=base_tree) as launcher:
            names = debater_names(debaters)
            launcher.assign([*names, EXPLORER, SYNTHESIZER])
            tree = trees.head() if committed else trees.freeze()
            if not again and (settled := _settled(project, subject_key(tree, base_tree, goal, named))):
                launcher.watcher.note(
                    f"A person settled this very code in {settled}. --again debates it anew."
                )
                return project.result(settled)
            scope = [_fixed_scope(trees, ReadScope(tree, base_tree, named), base)] if named or fork else []
            listing = () if scope else _listing(trees, tree)
            in_force = waiver_file.in_force(project, base_tree)
            launcher.prepare()
            opened = VerifyOpened(
                goal=goal,
                tree=tree,
                base=base_tree,
                base_name=base or "",
                paths=named,
                listing=listing,
                debaters=names,
                rounds=rounds,
                room=min(MOST_ROOM, *(seat.room or MOST_ROOM for seat in launcher.seats.values())),
                guards=tuple(Guard(name=command, commands=(command,)) for command in _listed(guards)),
                require_runs=require_runs,
                waivers=tuple(in_force),
                record=archive_folder(id),
                turn_timeout=launcher.turn_timeout,
                unconfined=launcher.unconfined,
            )
            launcher.claim(id)
            project.mailbox.open(Verify(id), opened, *launcher.joins(), *scope)
            return launcher.run(id)


def waive(id: str, finding: str, *, reason: str, root: Root = None) -> Result:
    """Accept a finding, here and in later debates, until its code changes."""
    reason = require_reason(reason)
    with Project(root) as project:
        debate = project.mailbox.look(project.find(id).id)
        if not isinstance(debate, Verify):
            raise InputError(f"{debate.id} is a {debate.format}. Only a verify's findings can be waived.")
        granted = [debate.waiver(finding, reason)]
        # The report shows a fault once, so its waiver covers each seat's wording of it.
        for lead, *others in faults_found(list(debate.cases.values())):
            if lead.id == finding.upper():
                granted += [debate.waiver(case.id, reason) for case in others if case.standing != "dismissed"]
        waiver_file.add(project, granted)
        project.mailbox.change(debate.id, lambda latest: Verify(latest.id, latest.events).waive(granted))
        return project.result(debate.id)


def is_path(word: str, root: Root = None) -> bool:
    """Whether the command's first word is a PATH and not the QUESTION. A mistyped path is still one."""
    looks_like_one = re.fullmatch(r"[\w.~-]*(/[\w.-]*)+|[\w.-]+\.[A-Za-z]\w{0,5}", word, re.ASCII)
    return bool(looks_like_one) or any(
        os.path.lexists(Path(folder, word)) for folder in (".", root or ".") if word
    )


def _check_settings(goal: str, has_scope: bool, rounds: int, debaters: int, guards: Sequence[str]) -> None:
    if not goal and not has_scope:
        raise InputError("There is nothing to verify. Give a QUESTION, a PATH, or --base REF for a change.")
    if len(goal) > MAX_GOAL_CHARS:
        raise InputError(f"The question is over {MAX_GOAL_CHARS:,} characters. Shorten it.")
    if not 1 <= rounds <= MAX_ROUNDS:
        raise InputError(f"--rounds is {rounds}. Give 1 to {MAX_ROUNDS}: every finding must be answerable.")
    if not 2 <= debaters <= MAX_DEBATERS:
        raise InputError(f"--debaters is {debaters}. Give 2 to {MAX_DEBATERS}.")
    if not all(guard.strip() for guard in _listed(guards)):
        raise InputError("A --guard is empty. Give the command that runs the project's tests.")


def _listed(values: Sequence[PathLike] | PathLike) -> list[str]:
    return [os.fspath(value) for value in ([values] if isinstance(values, str | os.PathLike) else values)]


def _in_project(given: str, root: Path) -> str:
    """Relative to the root. A path is taken from the working directory, if that lies in the project."""
    here = Path.cwd()
    only_here = os.path.lexists(here / given) and not os.path.lexists(root / given)
    start = here if here.is_relative_to(root) or only_here else root
    place = Path(os.path.realpath(start / given))
    if not place.is_relative_to(root):
        raise InputError(f"{given} is outside the project {root}. Run rebut there, or give -C.")
    return place.relative_to(root).as_posix()


def _fixed_scope(trees: Trees, task: ReadScope, base: str | None) -> ScopeRead:
    known = {path for tree in filter(None, (task.tree, task.base)) for path in trees.nodes(tree)}
    for path in task.paths:
        if path != "." and path not in known and not any(other.startswith(f"{path}/") for other in known):
            why = (
                "is ignored by git, empty or not committed"
                if (trees.root / path).exists()
                else "does not exist"
            )
            raise InputError(f"{path} {why}, so it cannot be judged. Check the path.")
    scope = read_scope(trees, task)
    if scope.files:
        return scope
    if scope.omitted:
        left_out = ", ".join(f"{omission.path} ({omission.why})" for omission in scope.omitted[:20])
        raise InputError(f"Nothing in scope can be judged: {left_out}. Name source files.")
    if base is None:
        raise InputError(f"{trees.root} holds no files to judge. Run rebut in a project, or give -C.")
    raise InputError(f"Nothing differs from {base}, so there is no change to judge. Name an earlier --base.")


def _listing(trees: Trees, tree: str) -> tuple[str, ...]:
    paths = tuple(path for path in trees.nodes(tree) if not is_hidden(path) and printable(path) == path)
    if not paths:
        raise InputError(f"{trees.root} holds no files to judge. Run rebut in a project, or give -C.")
    return paths


def _settled(project: Project, key: str) -> str | None:
    decided = [s.id for s in project.log.summaries() if s.key == key and s.headline.get("decided_by")]
    return decided[-1] if decided else None
