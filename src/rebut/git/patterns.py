"""Patterns in the syntax of `.gitignore` and `.gitattributes`, which git itself matches."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from rebut.git.frozen import Trees
from rebut.git.git import GitError, records
from rebut.git.objects import LINK


def matching(trees: Trees, globs: Sequence[str], paths: Sequence[str]) -> set[str]:
    if not globs or not paths:
        return set()
    rules = "\n".join(f"/{glob[2:]}" if glob.startswith("./") else glob for glob in globs)
    with suppress(GitError):  # Its way of saying that nothing matches.
        return set(_ask(trees, {".gitignore": os.fsencode(rules)}, paths, "check-ignore", "--no-index"))
    return set()


def marked(trees: Trees, tree: str, attribute: str, paths: Sequence[str]) -> dict[str, bool]:
    """The paths for which the `.gitattributes` files of `tree` turn an attribute on, or off."""
    nodes = trees.nodes(tree)
    sources = [p for p in nodes if p.rpartition("/")[2] == ".gitattributes" and nodes[p].mode != LINK]
    files = trees.read_many(tree, sources)
    if not paths or not any(attribute.encode() in text for text in files.values()):
        return {}
    values = _ask(trees, files, paths, "check-attr", attribute)[2::3]
    found = zip(paths, values, strict=True)
    return {path: value in ("set", "true") for path, value in found if value != "unspecified"}


def _ask(trees: Trees, files: Mapping[str, bytes], paths: Sequence[str], *command: str) -> list[str]:
    with TemporaryDirectory() as folder:
        for path, data in files.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(data)
        output = trees.objects.run(
            *(
                "-C",
                folder,
                "-c",
                f"core.excludesFile={os.devnull}",
                "-c",
                f"core.attributesFile={os.devnull}",
            ),
            *(*command, "-z", "--stdin"),
            stdin=os.fsencode("".join(f"./{path}\0" for path in paths)),
            env={"GIT_WORK_TREE": folder},
        )
    return [record.removeprefix("./") for record in records(output)]
