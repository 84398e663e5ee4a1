"""The backend of one machine."""

from pathlib import Path
from typing import TYPE_CHECKING

from rebut.store.protocols import Backend
from rebut.store.sqlite.locks import Locks
from rebut.store.sqlite.log import Log
from rebut.store.sqlite.notifier import Notifier

if TYPE_CHECKING:
    from rebut.trees.frozen import Trees


def local_backend(root: Path) -> Backend:
    log = Log(root)
    return Backend(log, Locks(root), Notifier(log), LocalTrees(root))


class LocalTrees:
    """Every process of the project reads the folder that trees are frozen into, so nothing has to move."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, tree: str) -> None:
        pass

    def get(self, tree: str) -> "Trees":
        from rebut.trees.frozen import Trees

        return Trees(self._root)
