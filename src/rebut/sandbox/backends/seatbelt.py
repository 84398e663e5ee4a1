"""macOS. This has never been run on a Mac: it is used only once it has passed the probe in `choice`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rebut.git.credentials import home
from rebut.sandbox.backends.plain import supervised
from rebut.sandbox.policy import Backend, Policy

# In a profile the last rule that matches wins. `mktemp` uses /var/folders/XX/YYY/T whatever TMPDIR says.
_ALWAYS = """(version 1)
(allow default)
(deny file-write*)
(allow file-write* (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx" "/dev/dtracehelper"))
(allow file-write* (regex #"^/dev/(fd/|ttys)[0-9]+$"))
(allow file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/"))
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
# The file, and the drafts and locks that are named after it.
_REPLACE = "(allow file-read-data file-write* (prefix {0}))"


class Seatbelt(Backend):
    name = "seatbelt"

    def fix(self, fault: str) -> str:
        return "Run rebut outside any other sandbox: macOS does not let one start inside another."

    def loopback_advice(self, policy: Policy) -> str:
        if policy.network or policy.localhost:
            return ""
        return (
            "On macOS a command can open no port, so tests that start a server fail. With `--allow "
            "localhost` it can, and can then reach every service on this machine too, but nothing beyond."
        )

    def wrap(self, policy: Policy, argv: Sequence[str]) -> list[str]:
        rules = sorted(_rules(policy), key=lambda rule: len(rule[0].parts))
        # Paths go in as parameters, so no file name is ever read as part of the profile.
        lines = [rule.format(f'(param "P{n}")') for n, (_, rule) in enumerate(rules)]
        values = [word for n, (path, _) in enumerate(rules) for word in ("-D", f"P{n}={path}")]
        network = [_ONLINE] if policy.network else [_OFFLINE, _LOCALHOST] if policy.localhost else [_OFFLINE]
        profile = "\n".join([_ALWAYS, *network, *lines])
        return supervised(["/usr/bin/sandbox-exec", "-p", profile, *values, *argv])


def _rules(policy: Policy) -> Iterator[tuple[Path, str]]:
    yield from ((path, _READ) for path in policy.readable)
    yield from ((path, _READ_ONLY) for path in policy.read_only)
    yield from ((path, _HIDE) for path in policy.hidden)
    yield from ((path, _WRITE) for path in (policy.temp, *policy.writable))
    yield policy.temp, _SOCKETS
    yield from ((path, _NO_RENAME) for path in policy.unrenamable)
    yield from ((path, _REPLACE) for path in policy.home_files)
    # An agent's login may be in the keychain, and refreshing it writes there.
    yield home() / "Library" / "Keychains", _WRITE if policy.network else _HIDE
