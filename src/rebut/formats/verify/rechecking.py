"""Rerunning a verify's proofs and guards on the code as it is now. No model is called."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from rebut.checks.scope import read_scope
from rebut.core.events import Decided
from rebut.core.scope import ReadScope
from rebut.core.tasks import Guard
from rebut.engine.launcher import Options, archive_folder, new_id
from rebut.engine.project import Project
from rebut.engine.queued import launcher_for
from rebut.engine.result import Result
from rebut.errors import InputError
from rebut.formats.verify import following, waiver_file
from rebut.formats.verify.code import Code, find_code
from rebut.formats.verify.debate import Verify
from rebut.formats.verify.events import Disputed, Memory, Revision
from rebut.formats.verify.request import Request
from rebut.git.frozen import Trees

_MOST_SEARCHED = 200


def recheck(id: str | None = None, *, guards: Sequence[str] = (), **options: Unpack[Options]) -> Result:
    """With no `id`, of this branch's last verify. It passes only when nothing counted is open or stale."""
    with Project(options.get("root")) as project:
        trees = Trees(project.root)
        trees.refuse_tracked_state()
        named = _last_here(project, trees) if id is None else following.verify_named(project, id)
        earlier = following.successors(project, named)
        # A review may have ended since it was last rechecked.
        last = next((verify for verify in earlier if not verify.opened.is_recheck), earlier[0])
        code = _code_now(trees, last)
        with launcher_for(project, options, config_tree=code.base) as launcher:
            tree, base = launcher.shareable(code.tree, code.base)
            code = replace(code, tree=tree, base=base)
            paths = last.opened.paths or (() if last.base else tuple(last.files))
            scope = read_scope(trees, ReadScope(code.tree, code.base, paths, exclude=last.opened.exclude))
            memory = following.remembered(project, earlier, Memory(), trees, code.tree)
            id = new_id("recheck")
            changes = {
                "tree": code.tree,
                "base": code.base,
                "revision": code.revision,
                "paths": paths,
                "listing": (),
                "guards": Guard.each_of(guards)
                or last.opened.guards
                or Guard.each_of(launcher.config.guards),
                "waivers": tuple(waiver_file.in_force(project, trees, code.tree, code.base)),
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
            return launcher.run(id)


def _last_here(project: Project, trees: Trees) -> Verify:
    branch = trees.branch()
    for summary in project.log.find(format=Verify.format, limit=_MOST_SEARCHED):
        verify = following.verify_named(project, summary.id)
        revision = verify.opened.revision
        if not (verify.base and revision) or revision.branch == branch:
            return verify
    raise InputError("This branch has no verify to recheck. Run `rebut verify`, or name one of `rebut list`.")


def _code_now(trees: Trees, last: Verify) -> Code:
    """The working files, unless the verify was of a branch or a commit that the checkout is not on."""
    then, name = last.opened.revision or Revision(), last.opened.base_name
    head = None
    if last.base and then.branch and then.branch != trees.branch() and trees.repository:
        if then.pull_request and then.head:
            return find_code(trees, Request(pr=then.pull_request))
        head = next((ref for ref in (then.head, then.branch) if ref and trees.repository.commit(ref)), None)
    elif last.base and then.head and then.head_commit and not then.branch and trees.repository:
        is_on_it = trees.repository.ask("merge-base", then.head_commit, "HEAD") == then.head_commit
        head = None if is_on_it else then.head_commit
    # A base such as HEAD moves with each commit, and would come to hold the very fault.
    can_move = last.base and trees.repository and trees.repository.commit(name) and not set("^~") & set(name)
    is_found_anew = can_move and not name.startswith("HEAD")
    code = find_code(trees, Request("Recheck", base=name if is_found_anew else None, head=head))
    revision = code.revision.model_copy(update={"pull_request": then.pull_request, "branch": then.branch})
    if is_found_anew:
        return replace(code, revision=revision)
    return replace(
        code, base=last.base, revision=revision.model_copy(update={"base_commit": then.base_commit})
    )


def _gaps(last: Verify) -> tuple[str, ...]:
    if not last.closed and not last.opened.is_recheck:
        return (f"{last.id} has not finished.",)
    decided = last.latest(Decided, since=Disputed)
    if not decided:
        return tuple(last.reading_gaps)
    return () if decided.decision == "accept" else (f"A person said {decided.decision} to {last.id}.",)
