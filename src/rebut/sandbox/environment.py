"""The variables that a process starts with."""

import os
import shutil
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from platformdirs import user_cache_path

from rebut.config import RunSettings
from rebut.git.credentials import home
from rebut.git.disk import VENV_MARK

SEAT_MARK = "REBUT_SEAT"
MAX_PROGRAM_FOLDERS = 200

# A list of what may pass, since a key can have any name.
_HARMLESS = (
    *("HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "TERM", "LD_LIBRARY_PATH"),
    *("PYENV_VERSION", "PYTHONPATH", "NODE_PATH", "GEM_PATH", "SDKROOT", "DEVELOPER_DIR"),
    *("RUSTUP_TOOLCHAIN", "RUSTFLAGS", "GOFLAGS", "GOTOOLCHAIN", "CGO_ENABLED", "CC", "CXX"),
)
_INSTALLATIONS = (
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "NVM_DIR", "COREPACK_HOME", "PLAYWRIGHT_BROWSERS_PATH"),
    *("CARGO_HOME", "RUSTUP_HOME", "GOPATH", "GOROOT", "GOMODCACHE", "JAVA_HOME", "GRADLE_USER_HOME"),
    *("GEM_HOME", "DOTNET_ROOT", "ASDF_DIR", "ASDF_DATA_DIR"),
)
_FOR_DOWNLOADS = (
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("PIP_CERT", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"),
)
# Not TERM=dumb, under which Node's readline ignores keys that a project's tests may press.
_PLAIN_OUTPUT = {"NO_COLOR": "1", "PAGER": "cat", "PYTHONUNBUFFERED": "1"}
# Package managers must use what is installed, which they cannot change.
_OFFLINE = {
    "UV_NO_SYNC": "1",
    "UV_OFFLINE": "1",
    "CARGO_NET_OFFLINE": "true",
    "GOPROXY": "off",
    "npm_config_manage_package_manager_versions": "false",
    "pnpm_config_verify_deps_before_run": "false",
}
_CACHES = {"XDG_CACHE_HOME": "cache", "GOCACHE": "go-build", "npm_config_cache": "npm"}
_INSTALL_CACHES = {"npm_config_store_dir": "pnpm", "YARN_GLOBAL_FOLDER": "yarn", "XDG_DATA_HOME": "data"}


def for_command(settings: RunSettings) -> dict[str, str]:
    # These lie in the user's cache folder, and a command gets an empty one.
    downloaded = {
        "COREPACK_HOME": home() / ".cache" / "node" / "corepack",
        "PLAYWRIGHT_BROWSERS_PATH": user_cache_path("ms-playwright"),
    }
    found = {name: str(folder) for name, folder in downloaded.items() if folder.is_dir()}
    own = _inherited([*_HARMLESS, *_INSTALLATIONS])
    return {"LANG": "C.UTF-8", **found, **own, **_PLAIN_OUTPUT, **_OFFLINE, **_passed(settings), **_common()}


def for_install(settings: RunSettings, temp: Path, downloads: Path) -> dict[str, str]:
    """Packages go into the project's folder, and not into an environment that is active."""
    dropped = (*_OFFLINE, "VIRTUAL_ENV", "CONDA_PREFIX", "COREPACK_HOME")
    return {
        **{name: value for name, value in for_command(settings).items() if name not in dropped},
        **_inherited(_FOR_DOWNLOADS),
        **{name: str(temp / folder) for name, folder in (_CACHES | _INSTALL_CACHES).items()},
        "POETRY_VIRTUALENVS_IN_PROJECT": "true",
        "PIPENV_VENV_IN_PROJECT": "1",
        "CI": "true",
        "UV_PYTHON_INSTALL_DIR": str(downloads / "python"),
        "COREPACK_HOME": str(downloads / "corepack"),
        **_passed(settings),
    }


def for_agent(added: Mapping[str, str]) -> dict[str, str]:
    # These would aim the seat's git at the real repository when rebut runs from a hook.
    dropped = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "OLDPWD")
    inherited = {name: value for name, value in os.environ.items() if name not in dropped}
    return {**inherited, **_common(), **added, SEAT_MARK: "1"}


def temporary(temp: str) -> dict[str, str]:
    """zsh's here-documents and Claude Code's shell use /tmp whatever TMPDIR says."""
    return {"TMPDIR": temp, "TMPPREFIX": f"{temp}/zsh", "CLAUDE_CODE_TMPDIR": temp}


def caches(temp: str) -> dict[str, str]:
    """The home folder cannot be written, and some tools stop when their cache cannot."""
    return {name: f"{temp}/{folder}" for name, folder in _CACHES.items()}


def installations() -> list[Path]:
    """The folders that the user's variables name as holding tools, packages or a cache."""
    return [Path(place) for place in _inherited([*_INSTALLATIONS, "GOCACHE"]).values() if place[:1] == "/"]


def runtimes() -> list[str]:
    """Which Python and Node are in use. Packages that were installed for others may not load."""
    return [os.path.realpath(found) for name in ("python3", "node") if (found := shutil.which(name))]


def project_programs(root: Path, view: Path, dependencies: Iterable[str]) -> list[str]:
    """The root's own come first, then those of a workspace's packages."""
    venvs = [name for name in ("venv", "env") if (root / name / VENV_MARK).exists()]
    packages = sorted((path for path in dependencies if path.endswith("/node_modules")), key=len)
    folders = [f"{name}/bin" for name in (".venv", *venvs)]
    folders += [f"{path}/.bin" for path in ("node_modules", *packages[:MAX_PROGRAM_FOLDERS])]
    return [str(view / folder) for folder in folders]


def fallback_programs(folder: Path) -> Path:
    """A folder for the end of the PATH, with a `python` for systems that have only `python3`."""
    if not folder.exists():
        folder.mkdir()
        (folder / "python").write_text('#!/bin/sh\nexec python3 "$@"\n')
        (folder / "python").chmod(0o755)
    return folder


def _inherited(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def _passed(settings: RunSettings) -> dict[str, str]:
    return _inherited(name for name in os.environ if any(fnmatchcase(name, p) for p in settings.pass_env))


def _common() -> dict[str, str]:
    # Without bytecode, an edit in the same second as a run is never missed.
    return {"PATH": os.environ.get("PATH", os.defpath), "PYTHONDONTWRITEBYTECODE": "1", SEAT_MARK: "1"}
