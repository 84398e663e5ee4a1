"""Building a case: a repository of two commits, and its answer."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import trials
from cases import BASE_BRANCH, Answer, Case, Failure, Folder, Run, git, git_bytes

_SOURCE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|c|h|cpp|java|rb)$")
_NOT_SOURCE = re.compile(r"(^|/)(tests?|docs?|examples?|benchmarks?)/|(^|/)test_|[._](test|spec)\.")
_INTERPRETERS = {".py": "python", ".js": "node", ".mjs": "node", ".sh": "sh"}
_OWN_COMMAND = re.compile(r": (.*THIS_FILE.*)")
_EXCEPTION = re.compile(r"^[\s|]*([\w.]*(?:Error|Exception|Warning)\b.*)", re.MULTILINE)


def build(case: Case, clones: Path, scripts: Path, folder: Folder) -> Answer:
    clone = _clone_of(case, clones)
    root = folder.built(case)
    for place, commit in ((root, case.change), (folder.newest(case), "HEAD")):
        if not (place / ".git" / "set-up").exists():
            _commit(case.model_copy(update={"change": commit}), clone, place)
            _set_up(case, place)
    answer = Answer(**case.model_dump())
    if case.fix:
        answer = _confirmed(answer, clone, root, _script(case, scripts))
    folder.answers.mkdir(parents=True, exist_ok=True)
    (folder.answers / f"{case.case}.json").write_text(answer.model_dump_json(indent=2), encoding="utf-8")
    return answer


def _clone_of(case: Case, clones: Path) -> Path:
    for place in (clones / case.repo, clones / case.repo.rpartition("/")[2]):
        if place.is_dir():
            return place
    raise Failure(f"There is no clone of {case.repo}. Put one at {clones / case.repo}.")


def _commit(case: Case, clone: Path, root: Path) -> None:
    """Only the objects of the two trees are copied, so no later history can be read."""
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir(parents=True)
    git(root, "init", "--quiet", "--initial-branch", "change")
    before, after = (git(clone, "rev-parse", f"{commit}^{{tree}}") for commit in (case.base, case.change))
    pack = git_bytes(clone, "pack-objects", "--revs", "--stdout", stdin=f"{before}\n{after}\n".encode())
    git_bytes(root, "index-pack", "--stdin", stdin=pack)
    message = git(clone, "log", "--reverse", "--no-merges", "--format=%B", f"{case.base}..{case.change}")
    base = git(root, "commit-tree", before, stdin="The project before the change\n")
    git(root, "branch", BASE_BRANCH, base)
    git(root, "reset", "--quiet", "--hard", git(root, "commit-tree", after, "-p", base, stdin=message + "\n"))


def _set_up(case: Case, root: Path) -> None:
    environment = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    done = subprocess.run(case.setup, shell=True, cwd=root, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"The setup command failed:\n{(done.stdout + done.stderr)[-2000:]}")
    # What the setup left behind is no part of the change.
    git(root, "checkout", "--quiet", ".")
    left = git(root, "ls-files", "--others", "--exclude-standard", "--directory").splitlines()
    with (root / ".git" / "info" / "exclude").open("a", encoding="utf-8") as file:
        file.writelines(f"/{path}\n" for path in left)
    (root / ".git" / "set-up").touch()


def _script(case: Case, scripts: Path) -> Run:
    script = next(scripts.glob(f"{case.case}.*"), None)
    if script is None:
        raise Failure(f"{scripts} has no script that confirms the bug. Add {case.case}.py, or the like.")
    name, text = f"confirm{script.suffix}", script.read_text(encoding="utf-8")
    own = _OWN_COMMAND.search(text)
    command = own[1] if own else f"{_INTERPRETERS.get(script.suffix, 'sh')} THIS_FILE"
    return Run(command=command.replace("THIS_FILE", name), files={name: text})


def _confirmed(answer: Answer, clone: Path, root: Path, script: Run) -> Answer:
    done = trials.attempt(root, script)
    if done.status == 0 or not (raised := _EXCEPTION.findall(done.output)):
        raise Failure(f"The confirming script raises no error on the change:\n{done.output[-2000:]}")
    confirming = script.model_copy(update={"shows": raised[-1].partition(" 0x")[0][:80].strip()})
    for how, files in _fixes(answer, clone):
        if trials.passes(root, script, files):
            return answer.model_copy(update={"confirming": confirming, "fixed": files, "fixed_by": how})
    raise Failure("The confirming script fails with the fix, too.")


def _fixes(case: Case, clone: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """The narrowest first: the fix commit may be far from the change, and fix other bugs as well."""
    fix = str(case.fix)
    touched = _source_changes(clone, f"{fix}^", fix)
    merged = {path: _patched(clone, path, case.change, fix) for path in touched}
    yield "patch", {path: text for path, text in merged.items() if text}
    yield "files", {path: _text(clone, fix, path) for path in touched}
    yield "commit", {path: _text(clone, fix, path) for path in _source_changes(clone, case.change, fix)}


def _source_changes(clone: Path, old: str, new: str) -> list[str]:
    paths = git(clone, "diff", "--name-only", "--no-renames", "--diff-filter=d", "-z", old, new).split("\0")
    return [path for path in paths if _SOURCE.search(path) and not _NOT_SOURCE.search(path)]


def _patched(clone: Path, path: str, change: str, fix: str) -> str | None:
    """The change's file with the fix's patch merged in. Where they conflict, the fix's lines are taken."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, commit in (("change", change), ("before", f"{fix}^"), ("fix", fix)):
            Path(scratch, name).write_bytes(_text(clone, commit, path).encode())
        merged = git_bytes(Path(scratch), "merge-file", "--stdout", "--theirs", "change", "before", "fix")
    return None if merged.decode() == _text(clone, change, path) else merged.decode()


def _text(clone: Path, commit: str, path: str) -> str:
    if not git(clone, "ls-tree", commit, "--", path):
        return ""
    return git_bytes(clone, "cat-file", "blob", f"{commit}:{path}").decode(errors="replace")
