"""The user's working files, as a pair debate needs to know them."""

from typing import TYPE_CHECKING

from rebut.compat.ratchet import globs
from rebut.compat.ratchet.terms import Terms
from rebut.core.quoting import printable
from rebut.engine.launcher import Launcher
from rebut.errors import InputError
from rebut.formats.pair.rules.debate import Pair
from rebut.formats.pair.rules.events import Moved, PairOpened
from rebut.trees.frozen import Base, Trees
from rebut.trees.secrets import is_hidden

if TYPE_CHECKING:
    pass

_MOST_LISTED = 200


class Checkout(Trees):
    def fork(self, ref: str | None) -> Base:
        """As `base`, but a repository that has no commit yet is compared with nothing."""
        if ref is None and self.repository and not self.repository.commit("HEAD"):
            return Base("an empty project", "", self.empty())
        return self.base(ref)

    def changed_from(self, tree: str) -> list[str]:
        return [change.path for change in self.changes(tree, self.freeze())]

    def opening(self, launcher: Launcher, task: str, terms: Terms, fork: Base) -> PairOpened:
        start = self.freeze()
        in_scope = globs.matching(terms.scope, self.nodes(start)) if terms.scope else []
        return PairOpened(
            task=task,
            terms=terms,
            root=printable(str(self.root)),
            branch=self._branch(),
            base=fork.tree,
            base_name=printable(fork.ref),
            base_commit=fork.commit or None,
            start=start,
            listing=tuple([printable(path) for path in in_scope if not is_hidden(path)][:_MOST_LISTED]),
            turn_timeout=launcher.turn_timeout,
            unconfined=launcher.unconfined,
        )

    def moved(self, pair: Pair) -> list[Moved]:
        """The event that brings a stopped debate up to date with the files, if it is not."""
        tree = self.freeze()
        paths = tuple(printable(change.path) for change in self.changes(pair.tree, tree))
        return [Moved(tree=tree, paths=paths)] if paths or pair.attempt.editing_from else []

    def is_on_branch(self, pair: Pair) -> bool:
        return self._branch() == pair.opened.branch

    def require_branch(self, pair: Pair) -> None:
        if not self.is_on_branch(pair):
            then, now = pair.opened.branch, self._branch()
            step = f"Run `git switch {then}`" if then else "Check out its commit again"
            raise InputError(
                f"{pair.id} belongs to {_named(then)}, and you are on {_named(now)}. {step}, "
                "or start a new debate here."
            )

    def _branch(self) -> str | None:
        return (branch := self.branch()) and printable(branch)


def _named(branch: str | None) -> str:
    return f"the branch {branch}" if branch else "a detached HEAD"
