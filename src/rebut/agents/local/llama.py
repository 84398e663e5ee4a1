"""llama.cpp's Python package, which is fetched on first use unless `rebut[local]` installed it.

It cannot be a plain requirement: it has no build for some systems, and no marker tells musl from glibc.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from importlib import invalidate_caches
from importlib.metadata import requires
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rebut.agents.local.progress import Progress
from rebut.agents.local.weights import cache_folder
from rebut.agents.redaction import without_keys
from rebut.errors import AgentError

PACKAGE = "xllamacpp"

# OpenMP's default is a hundred times this. On a shared core, a spinning thread delays the one it waits for.
_SPINS = "3000"
_INSTEAD = "Use another --agent, such as ollama:MODEL, or install rebut as `rebut[local]`."


def obtain(progress: Progress) -> None:
    """Make the package importable."""
    if find_spec(PACKAGE):
        return
    [pinned] = (
        line.partition(";")[0].strip() for line in requires("rebut") or () if line.startswith(PACKAGE)
    )
    folder = cache_folder() / "runtimes" / f"{pinned.replace('==', '-')}-{sysconfig.get_config_var('SOABI')}"
    if not folder.exists():
        progress.say(f"Installing llama.cpp ({pinned}) in {folder.parent}.")
        try:
            _install(pinned, folder)
        except OSError as error:
            raise AgentError(f"llama.cpp cannot be installed ({error}). {_INSTEAD}") from None
    sys.path.append(str(folder))
    invalidate_caches()


def load() -> Any:
    # OpenMP reads its settings once, on loading. The programs that rebut starts should not inherit ours.
    ours = not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
    if ours:
        os.environ["GOMP_SPINCOUNT"] = _SPINS
    try:
        import xllamacpp  # type: ignore[import-untyped]
    except ImportError as error:
        raise AgentError(f"The local model cannot run here: {error}. Install what is missing.") from None
    finally:
        if ours:
            del os.environ["GOMP_SPINCOUNT"]
    return xllamacpp


def _install(pinned: str, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent) as draft:
        # Away from the checkout, whose settings could name another package index.
        done = subprocess.run(
            [*_installer(), "--quiet", "--no-deps", "--only-binary=:all:", "--target=package", pinned],
            cwd=draft,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            raise AgentError(
                "The local model cannot run here: llama.cpp has no build for this system (there is none for "
                f"musl, or macOS before 13), or it could not be fetched. {_INSTEAD} "
                f"The installer said: {without_keys(done.stderr)[-300:]}"
            )
        # Another process may have finished first.
        if not folder.exists():
            Path(draft, "package").rename(folder)


def _installer() -> list[str]:
    if find_spec("pip"):
        return [sys.executable, "-I", "-m", "pip", "install"]
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", f"--python={sys.executable}"]
    raise AgentError(f"The local model needs llama.cpp, and there is no pip or uv to fetch it. {_INSTEAD}")
