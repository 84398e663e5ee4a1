"""The variables that a process starts with."""

import os
from collections.abc import Mapping
from pathlib import Path

from rebut.trees.disk import VENV_MARK

SEAT_MARK = "REBUT_SEAT"

# A list of what may pass, since a key can have any name.
_HARMLESS = (
    *("HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "PYTHONPATH", "NODE_PATH", "NVM_DIR"),
    *("CARGO_HOME", "RUSTUP_HOME", "GOPATH", "GOROOT", "GOMODCACHE", "JAVA_HOME", "GEM_HOME", "GEM_PATH"),
    *("DOTNET_ROOT", "SDKROOT", "DEVELOPER_DIR", "ASDF_DIR", "ASDF_DATA_DIR"),
)
_PLAIN_OUTPUT = {"TERM": "dumb", "NO_COLOR": "1", "PAGER": "cat", "PYTHONUNBUFFERED": "1"}
# With no network, uv must use the environment as it is.
_OFFLINE = {"UV_NO_SYNC": "1", "UV_OFFLINE": "1", "CARGO_NET_OFFLINE": "true"}
_CACHES = {"XDG_CACHE_HOME": "cache", "GOCACHE": "go-build", "npm_config_cache": "npm"}


def for_command() -> dict[str, str]:
    passed = {name: os.environ[name] for name in _HARMLESS if name in os.environ}
    return {"LANG": "C.UTF-8", **passed, **_PLAIN_OUTPUT, **_OFFLINE, **_common()}


def for_agent(added: Mapping[str, str]) -> dict[str, str]:
    # These would aim the seat's git at the real repository when rebut runs from a hook.
    dropped = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "OLDPWD")
    inherited = {name: value for name, value in os.environ.items() if name not in dropped}
    return {**inherited, **_common(), **added, SEAT_MARK: "1"}


def caches(temp: str) -> dict[str, str]:
    """The home folder cannot be written, and some tools stop when their cache cannot."""
    return {name: f"{temp}/{folder}" for name, folder in _CACHES.items()}


def project_programs(root: Path, view: Path) -> list[str]:
    venvs = [name for name in ("venv", "env") if (root / name / VENV_MARK).exists()]
    return [str(view / name / "bin") for name in (".venv", *venvs)] + [str(view / "node_modules" / ".bin")]


def fallback_programs(folder: Path) -> Path:
    """A folder for the end of the PATH, with a `python` for systems that have only `python3`."""
    if not folder.exists():
        folder.mkdir()
        (folder / "python").write_text('#!/bin/sh\nexec python3 "$@"\n')
        (folder / "python").chmod(0o755)
    return folder


def _common() -> dict[str, str]:
    # Without bytecode, an edit in the same second as a run is never missed.
    return {"PATH": os.environ.get("PATH", os.defpath), "PYTHONDONTWRITEBYTECODE": "1", SEAT_MARK: "1"}
