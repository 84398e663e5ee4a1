"""Why a guard could not do its job.

The sandbox knows what it withheld, but not whether a test wanted it, so the output is read for signs of that.
A sign only ever turns a failure into "could not run". Neither allows a pass, so a wrong guess costs no trust.
"""

import re
from collections.abc import Iterable

from rebut.checks.reports import TestReport
from rebut.sandbox import Completed, Limits, how_to_allow
from rebut.text.quoting import one_line

_NO_PROGRAM = re.compile(
    r": (?:command )?not found$|python[\d.]*: No module named |make.*: No such file or directory$"
    r"|Failed to spawn: |no such (?:sub)?command: |No rule to make target|Missing script: "
    r"|^ERROR: file or directory not found: |: error: unrecognized arguments: ",
    re.MULTILINE,
)
_NO_NETWORK = re.compile(
    r"(?i:network is unreachable|failure in name resolution|could not resolve host|name or service not known"
    r"|nodename nor servname|network connectivity is disabled|offline mode|--offline was specified)"
    r"|\b(?:ENETUNREACH|EAI_AGAIN|ENOTFOUND|UnknownHostException)\b|dial tcp: lookup"
)
_NOT_FETCHED = re.compile(r"disabled by GOPROXY=off|(?i:offline mode)|--offline was specified")
_NO_SERVICE = re.compile(r"(?i:connection ?refused)|\bECONNREFUSED\b")
_DENIED = re.compile(r"(?i:permission denied|operation not permitted)|\bE(?:ACCES|PERM)\b")
_ABOUT_PORTS = re.compile(r"\b(?:sockets?|bind|listen|connect|port|server)\b", re.IGNORECASE)
_FROM_OUTSIDE = re.compile(
    rf"{_DENIED.pattern}|(?i:read-only file system|no such file or directory)|\bE(?:ROFS|NOENT)\b"
    r"|No module named |Cannot find module |KeyError: '[A-Z][A-Z\d_]+'"
)
_MOST_NAMED = 5


def cannot_start(done: Completed, report: TestReport) -> str:
    """Why the command ran none of its checks; empty if it ran some."""
    if done.failed_step:
        cause = one_line(done.output)[-200:]
        return f"The `{done.failed_step}` step failed ({cause}). Fix it under [run] in rebut.toml."
    if report.passed or report.failures or report.failed:
        return ""
    if report.skipped:
        reason = next(
            (f" ({one_line(reason)[:200]})" for reason in report.having("skipped").values() if reason), ""
        )
        return f"Every test was skipped{reason}. Give the tests what they need, under [run] in rebut.toml."
    said = _line(_NO_PROGRAM, done.output) if done.status else ""
    if said or done.status in (126, 127):
        cause = said or one_line(done.output)[-200:]
        advice = how_to_allow(done.limits.unread) or "Install what it needs, or fix the command."
        return f"It cannot be started ({cause}). {advice}"
    return ""


def not_fetched(done: Completed, report: TestReport) -> str:
    """Go, Cargo, Maven and Gradle never use another version than the tree's, and say so if they lack it."""
    line = "" if report.failures else _line(_NOT_FETCHED, done.output)
    return line and (
        f"A dependency is not on this machine ({line}). Fetch it, or set `install` in [run] of rebut.toml "
        "and pass `--allow install`."
    )


def refused(said: str, output: str, limits: Limits) -> str:
    """What the sandbox withheld that these failures ask for. `said` is their messages, in `output`."""
    if advice := how_to_allow(path for path in limits.unread if path in said):
        return advice
    if not limits.loopback and _ABOUT_PORTS.search(output) and (line := _line(_DENIED, said)):
        return f"The sandbox lets no test open a port here ({line}). {limits.loopback_advice}"
    if not limits.network and (line := _line(_NO_NETWORK, said)):
        return (
            f"It needs the network, which the sandbox withholds ({line}). "
            "Fetch what it needs beforehand, or use a guard that works offline."
        )
    if not limits.network and (line := _line(_NO_SERVICE, said)):
        return (
            f"It needs a service that cannot be reached from the sandbox ({line}). "
            "Start one for it with `start`, under [run] in rebut.toml."
        )
    # A name with no underscore, such as CI, is too often just a word.
    named = [name for name in limits.dropped_variables if "_" in name.strip("_") and mentions(said, name)]
    return lacks_variables(named) if named else ""


def lacks_variables(names: Iterable[str]) -> str:
    return (
        f"Its tests read {' or '.join(sorted(names)[:_MOST_NAMED])}, which the sandbox withholds. "
        "Under [run] in rebut.toml, give a value with `env`; or, in your own file, use `pass_env`."
    )


def may_be_the_sandbox(said: str) -> str:
    """A missing file, module or setting fails alike on both sides, whatever the change has broken."""
    line = _line(_FROM_OUTSIDE, said)
    return line and f"perhaps only in the sandbox ({line})"


def mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))


def _line(sign: re.Pattern[str], text: str) -> str:
    return one_line(next(filter(sign.search, text.split("\n")), ""))[:200]
