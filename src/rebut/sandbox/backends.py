"""The ways to enforce a policy, and the probe that each must pass before rebut trusts it."""

import os
import platform
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from rebut.errors import InputError, RebutError
from rebut.git.credentials import home
from rebut.sandbox import reading
from rebut.sandbox.policy import Backend, Policy
from rebut.sandbox.process import execute
from rebut.sandbox.scratch import Scratch

MAX_TEMP_BYTES = 2**31

_TEMPORARY = (Path("/tmp"), Path("/var/tmp"))

Mount = tuple[Path, Sequence[str | Path]]


class Bubblewrap(Backend):
    """Linux namespaces. A view is an overlay at the project's own path, or else a copy."""

    has_namespaces = True

    def __init__(self, *, overlays: bool) -> None:
        """Overlays need bubblewrap 0.11. Without them, no option is used that 0.6 lacks."""
        self.name = "bubblewrap" if overlays else "bubblewrap-copy"
        self.overlays = overlays

    def fix(self, problem: str) -> str:
        if self.overlays and re.search("overlay|--size", problem):
            return "Install bubblewrap 0.11 or later (conda-forge has it). Until then, views are copies."
        if re.search("PATH|namespace|permi|uid map", problem, re.IGNORECASE):
            return namespace_advice()
        return "Install bubblewrap 0.6 or later from your system's own packages."

    def wrap(self, policy: Policy, argv: Sequence[str]) -> list[str]:
        bwrap = shutil.which("bwrap")
        if bwrap is None:
            raise RebutError("bwrap is not on the PATH.")
        # No --new-session: the process already has its own, and must stay in the group that is signalled.
        command: list[str | Path] = [
            *(bwrap, "--unshare-user", "--unshare-pid", "--unshare-ipc", "--die-with-parent"),
            *(() if policy.network else ("--unshare-net",)),
            *(
                "--cap-drop",
                "ALL",
            ),
        ]
        # A later mount covers an earlier one, and the sort is stable.
        mounts = sorted(_mounts(policy, sized=self.overlays), key=lambda mount: len(mount[0].parts))
        for path, options in mounts:
            command += [*options, path]
        if not policy.shows(Path("/")):
            command += ["--remount-ro", "/"]
        return [*map(str, command), "--chdir", str(policy.cwd), "--", *argv]


def _mounts(policy: Policy, *, sized: bool) -> Iterator[Mount]:
    temporary = list(dict.fromkeys(path.resolve() for path in _TEMPORARY if path.is_dir()))
    mounted = {*policy.writable, *policy.overlays, *policy.binds}
    closed = {*temporary, *policy.hidden}.difference(policy.writable)
    ruled = {*closed, *mounted, *policy.readable}

    def nearest(path: Path) -> Path | None:
        return next((up for up in path.parents if up in ruled), None)

    def is_absent(path: Path) -> bool:
        return (above := nearest(path)) is None or above in closed

    for path in dict.fromkeys(policy.readable):
        is_covered = nearest(path) in policy.overlays or nearest(path) in policy.binds
        if path not in policy.replaced and (is_absent(path) or is_covered):
            yield path, _unchanged(path)
    yield Path("/dev"), ("--dev",)
    yield Path("/proc"), ("--proc",)
    for path in temporary:
        yield path, ("--size", str(MAX_TEMP_BYTES), "--tmpfs") if sized else ("--tmpfs",)
    if home() not in ruled and is_absent(home()):
        yield home(), ("--dir",)
    for path in policy.read_only:
        if any(up in policy.writable for up in path.parents):
            yield path, ("--ro-bind-try", path)
    for path, folder in policy.binds.items():
        yield path, ("--bind", folder)
    for path, layers in policy.overlays.items():
        if path == path.parent:
            continue
        if _has_mounts(layers[0]):
            yield path, ("--ro-bind", layers[0])
        else:
            yield path, (*(word for layer in layers for word in ("--overlay-src", layer)), "--tmp-overlay")
    for path, file in policy.replaced.items():
        if path in policy.readable or not is_absent(path):
            yield path, ("--ro-bind", file)
    for path in dict.fromkeys(policy.hidden):
        if (path in policy.readable or not is_absent(path)) and os.access(path, os.F_OK):
            yield path, ("--tmpfs",) if path.is_dir() else ("--dev-bind", os.devnull)
    # A mount point cannot be renamed.
    for path in [*policy.writable, *policy.unrenamable]:
        yield path, ("--bind-try", path)


def _unchanged(path: Path) -> Sequence[str | Path]:
    return ("--symlink", path.readlink()) if path.is_symlink() else ("--ro-bind-try", path)


def _has_mounts(folder: Path) -> bool:
    """The kernel refuses an overlay that would uncover what a mount hides."""
    points = (line.split(b" ")[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    inside = os.fsencode(folder).rstrip(b"/") + b"/"
    return any(re.sub(rb"\\(\d{3})", lambda m: bytes([int(m[1], 8)]), p).startswith(inside) for p in points)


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
# Each sysctl that forbids user namespaces when it is 0, and a value that allows them.
_SWITCHES = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}


def namespace_advice(system: Path = Path("/")) -> str:
    """Why bubblewrap cannot make user namespaces on this system, and what to do about it."""
    steps = [] if shutil.which("bwrap") else [f"Install bubblewrap{_installer()}."]
    if any((system / mark).exists() for mark in (".dockerenv", "run/.containerenv")):
        steps.append(_CONTAINER)
    elif _sysctl(system, "kernel.apparmor_restrict_unprivileged_userns") == "1":
        steps.append(_APPARMOR)
    steps += [
        f"User namespaces are turned off: run `sudo sysctl -w {name}={value}`."
        for name, value in _SWITCHES.items()
        if _sysctl(system, name) == "0"
    ]
    return " ".join(steps) or "Install bubblewrap 0.6 or later, and let it make user namespaces."


def _installer() -> str:
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        for family in (release["ID"], *release.get("ID_LIKE", "").split()):
            if family in _INSTALLERS:
                return f" with `{_INSTALLERS[family]}`"
    return ""


def _sysctl(system: Path, name: str) -> str:
    try:
        return (system / "proc/sys" / name.replace(".", "/")).read_text().strip()
    except OSError:
        return ""


class Plain(Backend):
    """No confinement. It only makes sure that no process is left behind."""

    confines = False

    def __init__(self, name: str) -> None:
        self.name = name

    def wrap(self, policy: Policy, argv: Sequence[str]) -> list[str]:
        return supervised(argv)


def supervised(argv: Sequence[str], *, rules: Path | None = None) -> list[str]:
    """The command that runs `argv` under the supervisor, and under Landlock if there are `rules`."""
    # With no variables and no site-packages, Python starts quickly and can import nothing from a view.
    script = Path(__file__).with_name("supervisor.py")
    return [sys.executable, "-E", "-S", str(script), str(os.getpid()), str(rules or ""), *argv]


_DEVICES = [Path("/dev", name) for name in ("null", "zero", "full", "tty", "ptmx", "pts", "shm")]
_KERNEL = [Path("/proc"), Path("/dev/random"), Path("/dev/urandom")]


class Landlock(Backend):
    """Linux with nothing installed. Landlock can only grant: a path is denied by granting its siblings."""

    name = "landlock"
    protects_subfolders = False

    def fix(self, problem: str) -> str:
        return "Use Linux 6.2 or later on x86-64 or Arm64, with Landlock among its security modules."

    def loopback_advice(self, policy: Policy) -> str:
        if policy.network:
            return ""
        return (
            "Under Landlock a command can open no port, nor before Landlock 9 a Unix socket, so tests that "
            f"start a server fail. bubblewrap gives each run a loopback of its own. {namespace_advice()} "
            "Or pass `--allow network`: commands then have the network, and your files stay protected."
        )

    def wrap(self, policy: Policy, argv: Sequence[str]) -> list[str]:
        hidden = [*policy.hidden, *policy.replaced]
        readable = [path for path in (*_KERNEL, *policy.readable) if path not in hidden]
        writable = [*_DEVICES, policy.temp, *policy.writable]
        denied = [path for path in (*hidden, *policy.read_only) if path not in writable]
        rules = [
            "online" if policy.network else "offline",
            *(f"r{path}" for path in _all_except(readable, hidden)),
            *(f"w{path}" for path in _all_except(writable, denied)),
        ]
        listing = policy.temp.with_name("rules")
        listing.write_bytes(os.fsencode("\0".join(rules)))
        return supervised(argv, rules=listing)


def _all_except(paths: Iterable[Path], denied: Sequence[Path]) -> Iterator[Path]:
    """The largest pieces of `paths` that hold none of `denied`."""
    denied = [place for place in denied if os.access(place, os.F_OK)]
    closed, split = set(denied), {parent for place in denied for parent in place.parents}
    pending = list(dict.fromkeys(paths))
    while pending:
        path = pending.pop()
        if path not in split:
            yield path
            continue
        with suppress(OSError):
            pending += [child for child in path.iterdir() if child not in closed]


# In a profile the last rule that matches wins. `mktemp` uses /var/folders/XX/YYY/T whatever TMPDIR says.
_ALWAYS = """(version 1)
(allow default)
(deny file-read-data file-write*)
(allow file-read-data (vnode-type DIRECTORY) (subpath "/dev"))
(allow file-write* (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx" "/dev/dtracehelper"))
(allow file-write* (regex #"^/dev/(fd/|ttys)[0-9]+$"))
(allow file-read-data file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/"))
(deny signal)
(allow signal (target same-sandbox))
(deny appleevent-send lsopen job-creation)"""
_OFFLINE = """(deny network*)
(deny mach-lookup (global-name "com.apple.SecurityServer" "com.apple.securityd.xpc"))
(deny mach-lookup (global-name "com.apple.dnssd.service" "com.apple.nsurlsessiond"))"""
_ONLINE = """(deny network-outbound (remote unix-socket))
(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))"""
_LOCALHOST = """(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))"""

_SOCKETS = "(allow network* (subpath {0}))"
_READ = "(allow file-read-data (subpath {0}))"
_READ_ONLY = "(deny file-write* (subpath {0}))"
_NO_RENAME = "(deny file-write-unlink (literal {0}))"
_HIDE = "(deny file-read-data file-write* (subpath {0}))"
_WRITE = "(allow file-read-data file-write* (subpath {0}))"


class Seatbelt(Backend):
    """macOS. This has never been run on a Mac: like every backend, it is used only if it passes the probe."""

    name = "seatbelt"

    def fix(self, problem: str) -> str:
        return "Run rebut outside any other sandbox: macOS does not let one start inside another."

    def loopback_advice(self, policy: Policy) -> str:
        if policy.network or policy.localhost:
            return ""
        return (
            "On macOS a command can open no port, so tests that start a server fail. With `--allow "
            "localhost` it can, and can then reach every service on this machine too, but nothing beyond."
        )

    def wrap(self, policy: Policy, argv: Sequence[str]) -> list[str]:
        rules = sorted(_seatbelt_rules(policy), key=lambda rule: len(rule[0].parts))
        # Paths go in as parameters, so no file name is ever read as part of the profile.
        lines = [rule.format(f'(param "P{n}")') for n, (_, rule) in enumerate(rules)]
        values = [word for n, (path, _) in enumerate(rules) for word in ("-D", f"P{n}={path}")]
        network = [_ONLINE] if policy.network else [_OFFLINE, _LOCALHOST] if policy.localhost else [_OFFLINE]
        if policy.localhost and not policy.network:
            # The JVM would connect to ::ffff:127.0.0.1, which no rule can name.
            policy.env.setdefault("JAVA_TOOL_OPTIONS", "-Djava.net.preferIPv4Stack=true")
        profile = "\n".join([_ALWAYS, *network, *lines])
        return supervised(["/usr/bin/sandbox-exec", "-p", profile, *values, *argv])


def _seatbelt_rules(policy: Policy) -> Iterator[tuple[Path, str]]:
    yield from ((path, _READ) for path in policy.readable)
    yield from ((path, _READ_ONLY) for path in policy.read_only)
    yield from ((path, _HIDE) for path in (*policy.hidden, *policy.replaced))
    yield from ((path, _WRITE) for path in (policy.temp, *policy.writable))
    yield policy.temp, _SOCKETS
    yield from ((path, _NO_RENAME) for path in policy.unrenamable)
    # An agent's login may be in the keychain, and refreshing it writes there.
    yield home() / "Library" / "Keychains", _WRITE if policy.network else _HIDE


_BACKENDS = {
    backend.name: backend
    for backend in (Bubblewrap(overlays=True), Bubblewrap(overlays=False), Landlock(), Seatbelt())
}
_NATIVE = {"linux": ("bubblewrap", "bubblewrap-copy", "landlock"), "darwin": ("seatbelt",)}
_PROBE = 'echo > "$TMPDIR/allowed" || exit; { echo changed > "$1"; cat "$2"; } 2>/dev/null; echo ran'
_PROBE_SECONDS = 20


@dataclass(frozen=True)
class Probe:
    name: str
    works: bool
    detail: str
    fix: str


async def choose_backend(root: Path) -> tuple[Backend, str]:
    """The best backend that passes the probe. If none does: one that confines nothing, and advice."""
    failed: dict[str, str] = {}
    for backend in _candidates():
        probe = await _probe(backend, root)
        if probe.works:
            return backend, ""
        failed.setdefault(probe.fix, f"{probe.name}: {probe.detail} {probe.fix}")
    is_off = not failed and os.environ.get("REBUT_SANDBOX")
    reasons = ["REBUT_SANDBOX turns it off: unset that variable."] if is_off else failed.values()
    last_resort = "If this is a container that you can throw away, pass --no-sandbox."
    return Plain("none"), " ".join(
        [
            "There is no sandbox, so no command is run and no agent's program is started.",
            *reasons,
            last_resort,
        ]
    )


async def survey(root: Path) -> list[Probe]:
    """Every sandbox that `find_sandbox` would try, best first."""
    return [await _probe(backend, root.resolve()) for backend in _candidates()]


def _candidates() -> list[Backend]:
    forced = os.environ.get("REBUT_SANDBOX")
    if not forced:
        return [_BACKENDS[name] for name in _NATIVE.get(sys.platform, ())]
    if forced not in (*_BACKENDS, "none"):
        names = ", ".join(_BACKENDS)
        raise InputError(f"REBUT_SANDBOX is {forced!r}. Set it to {names} or none, or unset it.")
    return [backend for name, backend in _BACKENDS.items() if name.startswith(forced)]


async def _probe(backend: Backend, root: Path) -> Probe:
    try:
        with closing(Scratch()) as scratch:
            problem = await _find_problem(backend, root, scratch.new())
    except (RebutError, OSError) as error:
        problem = str(error)
    if problem:
        return Probe(backend.name, False, problem.rstrip(".") + ".", backend.fix(problem))
    return Probe(backend.name, True, "It stopped a write and a read.", "")


async def _find_problem(backend: Backend, root: Path, folder: Path) -> str | None:
    """What is wrong with the backend; None if it stopped a forbidden write and a forbidden read."""
    protected, secret = folder / "protected", folder / "secret"
    protected.write_text("intact")
    secret.write_text("secret")
    policy = Policy(root, folder / "tmp", readable=[folder, root], read_only=[folder], hidden=[secret])
    policy.temp.mkdir()
    reading.allow_system(policy)
    policy.readable += reading.existing(filter(None, [shutil.which("cat")]))
    policy.env = {"PATH": os.environ.get("PATH", os.defpath), "TMPDIR": backend.temp_folder(policy)}
    if backend.overlays:
        # The project itself, since not every file system can be under an overlay.
        policy.overlays[root] = [root]
    argv = backend.wrap(policy, ["/bin/sh", "-c", _PROBE, "sh", str(protected), str(secret)])
    done = await execute(argv, policy, max_output=2_000, timeout=_PROBE_SECONDS)
    if not done.stdout.endswith("ran\n"):
        return (done.output.strip().splitlines() or ["It did not start"])[-1]
    if protected.read_text() != "intact":
        return "It let a write through"
    return "It let a hidden file be read" if "secret" in done.stdout else None
