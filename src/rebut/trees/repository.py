"""The user's git repository. Everything here only reads."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rebut.errors import InputError, did_you_mean
from rebut.trees.git import GitError, git, records
from rebut.trees.objects import Node

_USUAL_MAIN_BRANCHES = ("main", "master", "trunk")

Conversion = Literal["crlf", "lfs"]


@dataclass(frozen=True)
class Repository:
    root: Path
    """The project root, which may be a subfolder of `top`. Paths are relative to it."""
    top: Path
    git_dir: Path
    common_dir: Path
    """Where objects and branches are: not `git_dir`, in a linked worktree."""
    algorithm: str

    @classmethod
    def at(cls, root: Path) -> "Repository":
        questions = ("--show-toplevel", "--git-dir", "--git-common-dir", "--show-object-format")
        try:
            *folders, algorithm = os.fsdecode(git(root, "rev-parse", *questions)).split("\n")[:4]
        except GitError as error:
            cause = "" if "not a git repository" in error.said else f" (git says: {error.said})"
            raise InputError(_no_repository(root, cause)) from None
        top, git_dir, common_dir = ((root / folder).resolve() for folder in folders)
        found = cls(root, top, git_dir, common_dir, algorithm)
        if top != root and found._ask("check-ignore", str(root)) and not found.tracks("."):
            raise InputError(_no_repository(root, f" (the one at {top} ignores it)"))
        return found

    def branch(self) -> str | None:
        ref = self._ask("symbolic-ref", "--quiet", "HEAD")
        return ref and ref.removeprefix("refs/heads/")

    def commit(self, ref: str) -> str | None:
        if not ref or ref.startswith(("-", "^")) or "\0" in ref:
            return None
        return self._ask("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")

    def head(self) -> str:
        if commit := self.commit("HEAD"):
            return commit
        raise InputError("This repository has no commit to compare with. Commit first, or name the files.")

    def fork_point(self, ref: str | None) -> tuple[str, str]:
        """The name of the base, and the commit where HEAD left it."""
        head = self.head()
        names = self._main_branches() if ref is None else [ref]
        commits = [self.commit(name) or self._refuse(name) for name in names]
        if commit := self._ask("merge-base", head, *commits):
            return names[0], commit
        shallow = (self.common_dir / "shallow").exists()
        step = "This clone is shallow: run `git fetch --unshallow`." if shallow else "Name another --base."
        raise InputError(f"{names[0]} and HEAD have no commit in common. {step}")

    def nodes(self, commit: str) -> dict[str, Node]:
        rows = (row.split("\t", 1) for row in records(git(self.root, "ls-tree", "-r", "-z", commit)))
        return {path: Node(facts[:6], facts.rpartition(" ")[2]) for facts, path in rows}

    def tracked(self) -> dict[str, tuple[Node, bool]]:
        """What the index holds at each path, and whether a sparse checkout leaves it off the disk."""
        tracked = {}
        for row in records(git(self.root, "ls-files", "-z", "-t", "--stage")):
            facts, path = row.split("\t", 1)
            tag, mode, digest, _ = facts.split(" ")
            tracked[path] = (Node(mode, digest), tag == "S")
        return tracked

    def tracks(self, *pathspecs: str) -> bool:
        return bool(git(self.root, "ls-files", "--", *pathspecs))

    def trusts_modes(self) -> bool:
        return self._setting("core.fileMode") != "false"

    def conversions(self, paths: list[str]) -> dict[str, Conversion]:
        """How a checkout makes each file differ from its commit, where it does."""
        listing = b"".join(os.fsencode(f"{path}\0") for path in paths)
        rows = records(git(self.root, "check-attr", "-z", "--stdin", "filter", "eol", "text", stdin=listing))
        always = self._setting("core.autocrlf") == "true"
        found: dict[str, Conversion] = {}
        # Each path gives three rows of path, attribute and value.
        for path, driver, eol, text in zip(paths, rows[2::9], rows[5::9], rows[8::9], strict=True):
            if driver == "lfs":
                found[path] = "lfs"
            elif text != "unset" and (eol == "crlf" or (always and eol != "lf")):
                found[path] = "crlf"
        return found

    def _setting(self, name: str) -> str | None:
        return self._ask("config", "--type=bool-or-str", "--get", name)

    def _main_branches(self) -> list[str]:
        """The main branch here and on the remote, as either may be behind; HEAD when there is no other."""
        default = self._ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD") or ""
        known = self._refs()
        for name in (default.removeprefix("refs/remotes/origin/"), *_USUAL_MAIN_BRANCHES):
            if found := [ref for ref in (name, f"origin/{name}") if ref in known]:
                return ["HEAD"] if name == self.branch() else found
        return ["HEAD"]

    def _refs(self) -> list[str]:
        return (self._ask("for-each-ref", "--format=%(refname:lstrip=2)") or "").split("\n")

    def _refuse(self, ref: str) -> str:
        near = did_you_mean(ref, self._refs()) or " Fetch it, or name another --base."
        raise InputError(f"The base {ref!r} is not a branch, tag or commit of this repository.{near}")

    def _ask(self, *args: str) -> str | None:
        try:
            return os.fsdecode(git(self.root, *args)).removesuffix("\n")
        except GitError:
            return None


def is_checkout_of(committed: bytes, working: bytes, conversion: Conversion) -> bool:
    if conversion == "crlf":
        return committed == working.replace(b"\r\n", b"\n")
    return f"\noid sha256:{hashlib.sha256(working).hexdigest()}\n".encode() in committed[:1024]


def _no_repository(root: Path, cause: str) -> str:
    return f"{root} is not in a git repository{cause}, so it has no base. Run `git init` and commit first."
