"""Writing what was detected into `rebut.toml`, and trying the guards that it then names."""

import asyncio
import json
import os
import tomllib
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rebut import config
from rebut.commands.project import Project
from rebut.commands.requests import Root
from rebut.engine.setup.comparison import Comparison, Trial
from rebut.engine.setup.detection import Kind, detect
from rebut.errors import InputError, RebutError
from rebut.files import write_atomically
from rebut.git.frozen import Trees
from rebut.sandbox import find_sandbox
from rebut.sandbox.environment import SEAT_MARK
from rebut.text.decoding import as_text, read_text


@dataclass(frozen=True)
class Setup:
    kinds: list[str]
    """What the project was taken for."""
    written: str
    """What was added to `rebut.toml`."""
    sandbox: str | None
    guards: list[Comparison]

    @property
    def same(self) -> bool:
        return all(guard.same for guard in self.guards)

    def to_json(self) -> dict[str, Any]:
        return {"same": self.same, **asdict(self)}


def init(
    *,
    allow: Sequence[str] = (),
    root: Root = None,
    run: bool = True,
    note: Callable[[str], None] = lambda _: None,
) -> Setup:
    """A `rebut.toml` that names guards is left as it is, and only tried."""
    if os.environ.get(SEAT_MARK):
        raise InputError("A seat of a debate may not set the project up. Answer the brief yourself.")
    with Project(root) as project:
        trees = Trees(project.root)
    config.load(Trees(trees.root))  # A file with a fault in it is not to be added to.
    kinds = _detected(trees)
    written = _write(trees.root / config.FILE_NAME, kinds)
    sandbox, guards = asyncio.run(_try(trees, note)) if run else (None, [])
    return Setup([kind.name for kind in kinds], written, sandbox, guards)


def _detected(trees: Trees) -> list[Kind]:
    tree = trees.freeze()

    def read(path: str) -> str:
        with suppress(InputError):
            return as_text(trees.read(tree, path) or b"", path)
        return ""

    return detect(trees.nodes(tree), read)


def _write(file: Path, kinds: Sequence[Kind]) -> str:
    old = read_text(file, limit=config.MAX_CONFIG_BYTES) if file.exists() else ""
    has = tomllib.loads(old)
    guards = [kind.guard for kind in kinds if kind.guard]
    if "guards" in has or not guards:
        return ""
    top = f"guards = {json.dumps(guards)}\n"
    steps = {"install": [kind.install for kind in kinds], "build": [kind.build for kind in kinds]}
    lines = [
        f"{key} = {json.dumps(' && '.join(filter(None, each)))}\n" for key, each in steps.items() if any(each)
    ]
    table = "".join(["\n[run]\n", *lines]) if lines and "run" not in has else ""
    # A key belongs to the table above it, so the top-level one must come first.
    write_atomically(file.resolve(), top + (old.rstrip("\n") + "\n" if old else "") + table)
    return top + table


async def _try(trees: Trees, note: Callable[[str], None]) -> tuple[str | None, list[Comparison]]:
    settings = config.load(Trees(trees.root))
    if not settings.guards:
        return None, []
    with closing(await find_sandbox(trees.root, settings=settings.run)) as sandbox:
        if not sandbox.can_run:
            raise RebutError(
                f"{config.FILE_NAME} is in place, but its guards were not tried. {sandbox.advice}"
            )
        tree, comparisons = trees.freeze(), []
        for guard in settings.guards:
            note(f"Running `{guard}` outside the sandbox, then under {sandbox.name}...")
            comparisons.append(await Trial(trees.root, tree, settings.run, sandbox, guard).compare())
    return sandbox.name, comparisons
