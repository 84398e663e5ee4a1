"""The user's home folder: the credentials in it, and the files that an agent keeps there."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rebut.sandbox.fence import Fence

_CREDENTIALS = (
    *(".ssh", ".gnupg", ".password-store", ".local/share/keyrings", ".pki", ".1password", ".vault-token"),
    *(".aws", ".azure", ".kube", ".docker", ".oci", ".terraform.d", ".s3cfg", ".boto", ".colima", ".lima"),
    *(".netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".env", ".secrets"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml"),
    *(".gradle/gradle.properties", ".cache/huggingface/token", ".cache/huggingface/stored_tokens"),
    *(".claude", ".claude.json", ".codex", ".gemini", ".local/share/opencode"),
    *(".bash_history", ".zsh_history", ".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv"),
    *(".mozilla", "Library/Cookies", "Library/Application Support/Google/Chrome"),
    *("Library/Application Support/Firefox", "Library/Application Support/rebut"),
)
_CONFIG_CREDENTIALS = (
    *("gcloud", "gh", "glab-cli", "hub", "git/credentials", "op", "sops", "rclone", "github-copilot"),
    *("opencode", "rebut", "google-chrome", "chromium"),
)
_MOVED_BY = (
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GNUPGHOME", "KUBECONFIG", "DOCKER_CONFIG", "GH_CONFIG_DIR"),
    *("AWS_SHARED_CREDENTIALS_FILE", "CLOUDSDK_CONFIG", "SSH_AUTH_SOCK"),
)


def home() -> Path:
    return Path.home().resolve()


def credentials() -> list[Path]:
    """The real paths of the user's logins and keys."""
    folder = home()
    config = Path(os.environ.get("XDG_CONFIG_HOME") or folder / ".config")
    places = [
        *(folder / name for name in _CREDENTIALS),
        *(config / name for name in _CONFIG_CREDENTIALS),
        *(Path(os.environ[name]) for name in _MOVED_BY if os.environ.get(name)),
    ]
    real = (place.resolve() for place in places if os.access(place, os.F_OK))
    return [path for path in real if not folder.is_relative_to(path) and not path.is_relative_to("/dev")]


def stand_in_folder(fence: Fence) -> Path:
    return fence.temp.with_name("home")


@contextmanager
def stand_in(fence: Fence) -> Iterator[None]:
    """Put `home_files` in a folder where a program may replace them, and bring home those that it did."""
    folder = stand_in_folder(fence)
    folder.mkdir()
    for file in fence.home_files:
        try:
            (folder / file.name).hardlink_to(file)
        except OSError:
            with suppress(FileNotFoundError):
                shutil.copy2(file, folder / file.name)
    before = {file: _content(file) for file in fence.home_files}
    try:
        yield
    finally:
        for file, old in before.items():
            new = _content(folder / file.name)
            # If the real file has changed as well, the user's own session did it, and that wins.
            if new is not None and new != old and _content(file) == old:
                draft = file.with_name(f"{file.name}.{os.urandom(6).hex()}")
                draft.touch(0o600)
                draft.write_bytes(new)
                draft.replace(file)


def _content(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() and not file.is_symlink() else None
