"""The user's git repository. Everything here only reads."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from rebut.errors import InputError, did_you_mean
from rebut.git.git import GitError, git, records
from rebut.git.objects import Node, listed_nodes

_USUAL_MAIN_BRANCHES = ("main", "master", "trunk")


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
        if top != root and found.ask("check-ignore", str(root)) and not found.tracks("."):
            raise InputError(_no_repository(root, f" (the one at {top} ignores it)"))
        return found

    @classmethod
    def rooted_at(cls, folder: Path) -> "Repository | None":
        """The repository whose top is this very folder."""
        try:
            found = cls.at(folder)
        except InputError:
            return None
        return found if found.top == folder.resolve() else None

    def branch(self, ref: str | None = None) -> str | None:
        """The branch that is checked out, or that `ref` names here or on a remote."""
        if ref in (None, "HEAD"):
            full = self.ask("symbolic-ref", "--quiet", "HEAD")
        else:
            full = self.ask("rev-parse", "--verify", "--quiet", "--symbolic-full-name", str(ref))
        found = re.fullmatch(r"refs/(?:heads|remotes/[^/]+)/(.+)", full or "")
        return found[1] if found else None

    def commit(self, ref: str) -> str | None:
        if not ref or ref.startswith(("-", "^")) or "\0" in ref:
            return None
        return self.ask("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")

    def head(self, ref: str = "HEAD") -> str:
        if commit := self.commit(ref):
            return commit
        if ref != "HEAD":
            self._refuse(ref, "head")
        raise InputError("This repository has no commit to compare with. Commit first, or name the files.")

    def fork_point(self, names: Sequence[str], tip: str) -> str:
        """The latest commit that `tip` shares with any of `names`."""
        commits = [self.commit(name) or self._refuse(name, "base") for name in names]
        if commit := self.ask("merge-base", tip, *commits):
            return commit
        shallow = (self.common_dir / "shallow").exists()
        step = "This clone is shallow: run `git fetch --unshallow`." if shallow else "Name another --base."
        raise InputError(f"{names[0]} and the change have no commit in common. {step}")

    def main_branches(self) -> list[str]:
        """The main branch here and on the remote, as either may be behind."""
        default = self.ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD") or ""
        known = self._refs()
        for name in (default.removeprefix("refs/remotes/origin/"), *_USUAL_MAIN_BRANCHES):
            if found := [ref for ref in (name, f"origin/{name}", f"upstream/{name}") if ref in known]:
                return found
        return []

    def remote_copies(self, branch: str) -> list[str]:
        """The branches of this name on any remote, if it names a branch here."""
        refs = (self.ask("for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes") or "").split(
            "\n"
        )
        remote = (ref.removeprefix("refs/remotes/") for ref in refs if ref.startswith("refs/remotes/"))
        copies = [ref for ref in remote if ref.partition("/")[2] == branch]
        return copies if f"refs/heads/{branch}" in refs else []

    def nodes(self, commit: str) -> dict[str, Node]:
        return listed_nodes(git(self.root, "ls-tree", "-r", "-z", commit))

    def index_of_commit(self) -> Path | None:
        """In a hook, git names the index that it will commit, which `git commit -a` makes apart."""
        named = (self.top / os.environ.get("GIT_INDEX_FILE", ".")).resolve()
        return named if named.parent == self.git_dir and named.is_file() else None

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
        return self.setting("core.fileMode") != "false"

    def setting(self, name: str) -> str | None:
        return self.ask("config", "--type=bool-or-str", "--get", name)

    def _refs(self) -> list[str]:
        return (self.ask("for-each-ref", "--format=%(refname:lstrip=2)") or "").split("\n")

    def _refuse(self, ref: str, role: str) -> NoReturn:
        near = did_you_mean(ref, self._refs()) or f" Fetch it, or name another --{role}."
        raise InputError(f"The {role} {ref!r} is not a branch, tag or commit of this repository.{near}")

    def ask(self, *args: str) -> str | None:
        """What git prints; None if it fails."""
        try:
            return os.fsdecode(git(self.root, *args)).removesuffix("\n")
        except GitError:
            return None


def _no_repository(root: Path, cause: str) -> str:
    return f"{root} is not in a git repository{cause}, so it has no base. Run `git init` and commit first."
