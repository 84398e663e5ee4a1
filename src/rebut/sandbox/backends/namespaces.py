"""Why bubblewrap cannot make user namespaces on this system, and what to do about it."""

import platform
import shutil
from contextlib import suppress
from pathlib import Path

_INSTALLERS = {
    "debian": "sudo apt install bubblewrap",
    "fedora": "sudo dnf install bubblewrap",
    "arch": "sudo pacman -S bubblewrap",
    "alpine": "sudo apk add bubblewrap",
    "suse": "sudo zypper install bubblewrap",
}
_APPARMOR = (
    "AppArmor denies bubblewrap its user namespaces. Allow that: `sudo apt install apparmor-profiles"
    " && sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d"
    " && sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`."
)
_CONTAINER = (
    "This container does not allow user namespaces. Start it with `--security-opt seccomp=unconfined "
    "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
)
# Each setting that forbids them when it is 0, and a value that allows them.
_SWITCHES = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}


def advice(system: Path = Path("/")) -> str:
    steps = [] if shutil.which("bwrap") else [f"Install bubblewrap{_installer()}."]
    if any((system / mark).exists() for mark in (".dockerenv", "run/.containerenv")):
        steps.append(_CONTAINER)
    elif _setting(system, "kernel.apparmor_restrict_unprivileged_userns") == "1":
        steps.append(_APPARMOR)
    steps += [
        f"User namespaces are turned off: run `sudo sysctl -w {name}={value}`."
        for name, value in _SWITCHES.items()
        if _setting(system, name) == "0"
    ]
    return " ".join(steps) or "Install bubblewrap 0.6 or later, and let it make user namespaces."


def _installer() -> str:
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        for family in (release["ID"], *release.get("ID_LIKE", "").split()):
            if family in _INSTALLERS:
                return f" with `{_INSTALLERS[family]}`"
    return ""


def _setting(system: Path, name: str) -> str:
    try:
        return (system / "proc/sys" / name.replace(".", "/")).read_text().strip()
    except OSError:
        return ""
