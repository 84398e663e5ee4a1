"""Small projects on disk, for tests of trees and sandboxes."""

import os
import subprocess

from rebut.git.writing import Revert, Write


def git(folder, *args):
    settings = ("user.name=Test", "user.email=test@example.com", "protocol.file.allow=always", "gc.auto=0")
    options = [word for setting in settings for word in ("-c", setting)]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", *options, *args], cwd=folder, env=env, check=True, capture_output=True)
    return os.fsdecode(done.stdout).strip()


def write(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def commit(folder, files):
    write(folder, files)
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", "A change")
    return git(folder, "rev-parse", "HEAD")


def repository(folder, files=None, *options):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet", "--initial-branch=main", *options)
    if files:
        commit(folder, files)
    return folder


def contents(folder, *, times=False):
    """Every path below a folder with its bytes, apart from rebut's own."""
    return {
        str(path.relative_to(folder)): (
            path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes(),
            times and path.lstat().st_mtime_ns,
        )
        for path in folder.rglob("*")
        if ".rebut" not in path.relative_to(folder).parts and "/.git/rebut" not in str(path)
    }


def revert(trees, spans):
    Write.begin(Revert.of(trees, spans), "", 0)
    Write.pending(trees).finish()
