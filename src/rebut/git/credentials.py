"""The places in the user's home folder that hold logins and keys.

The sandbox shows only what it allows. These stay hidden even inside that, as where the project is the home
folder or the user's dotfiles.
"""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from rebut.git.logins import all_logins

_IN_HOME = (
    *(".ssh", ".gnupg", ".password-store", ".pki", ".1password", ".vault-token"),
    *(".aws", ".azure", ".kube", ".docker", ".oci", ".terraform.d", ".s3cfg", ".boto", ".colima", ".lima"),
    *(".netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".env", ".secrets"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml"),
    *(".gradle/gradle.properties", ".cache/huggingface/token", ".cache/huggingface/stored_tokens"),
    *(".oh-my-zsh/custom", ".ipython/profile_default/history.sqlite"),
    *(".mozilla", ".librewolf", ".thunderbird", ".var/app", "snap/firefox", "snap/chromium", "snap/brave"),
    *("Library/Cookies", "Library/Safari", "Library/Containers/com.apple.Safari"),
)
_SHELLS = ("bash", "zsh", "fish", "nushell", "xonsh", "elvish", "powershell", "atuin")
_BROWSERS = ("BraveSoftware", "mozilla", "chromium", "vivaldi", "opera", "microsoft-edge", "google-chrome")
_IN_CONFIG = (
    *("gcloud", "gh", "glab-cli", "hub", "git/credentials", "op", "sops", "rclone", "github-copilot"),
    *("rebut", "environment.d", "google-chrome-beta", "google-chrome-unstable"),
    *_SHELLS,
    *_BROWSERS,
)
_IN_MAC_CONFIG = (
    *("rebut", "nushell", "Firefox", "Google/Chrome", "Chromium", "BraveSoftware", "Microsoft Edge"),
    *("Vivaldi", "com.operasoftware.Opera", "Arc"),
)
# Each folder's usual place, the variable that moves it, and what it holds.
_FOLDERS = (
    ("", "HOME", _IN_HOME),
    (".config", "XDG_CONFIG_HOME", _IN_CONFIG),
    (".local/share", "XDG_DATA_HOME", ("keyrings", *_SHELLS)),
    (".local/state", "XDG_STATE_HOME", _SHELLS),
    ("Library/Application Support", "", _IN_MAC_CONFIG),
)
_MOVED_BY = (
    *("GNUPGHOME", "KUBECONFIG", "DOCKER_CONFIG", "GH_CONFIG_DIR"),
    *("AWS_SHARED_CREDENTIALS_FILE", "CLOUDSDK_CONFIG", "SSH_AUTH_SOCK", "HISTFILE"),
)
# With any ending, for backups and for files such as `.zshrc.local`.
_PROFILE_OR_HISTORY = re.compile(
    r"\.((ba|z|k|mk|t?c|xon)?sh(rc|env)?|[xz]?profile|z?log(in|out)|pam_environment|.*hist(ory|file))([._~-].*)?",
    re.IGNORECASE,
)


def home() -> Path:
    return _resolved(os.environ.get("HOME") or str(Path.home()))


@cache
def _resolved(path: str) -> Path:
    return Path(path).resolve()


def credentials() -> list[Path]:
    """The real paths of those that exist."""
    folder = home()
    places = [Path(place) for name in _MOVED_BY if (place := os.environ.get(name))]
    places += all_logins()
    for usual, variable, names in _FOLDERS:
        for parent in filter(os.path.isdir, _both(folder / usual, variable)):
            places += [parent / name for name in names]
    for parent in _both(folder, "ZDOTDIR"):
        with suppress(OSError):
            places += [path for path in parent.iterdir() if _PROFILE_OR_HISTORY.fullmatch(path.name)]
    real = dict.fromkeys(place.resolve() for place in places if os.access(place, os.F_OK))
    return [path for path in real if not folder.is_relative_to(path) and not path.is_relative_to("/dev")]


def _both(usual: Path, variable: str) -> list[Path]:
    """A folder's usual place and the one that it was moved to: the first often still holds old logins."""
    return list(dict.fromkeys([usual, Path(os.environ.get(variable) or usual)]))
