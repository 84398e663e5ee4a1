"""What became of each test in a run: from JUnit XML where the runner wrote some, else from its output.

A named failure can be excused, so names are given only where they account for everything: the runner went
through all its tests, its own count agrees, and nothing else spoke after it.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal
from xml.etree import ElementTree

from rebut.sandbox import Completed

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_NOISE = re.compile(
    r"0x[0-9a-f]+|\d+(?:\.\d+)? ?m?s\b|(?<=line )\d+|(?<=[\w)]:)\d+|/tmp/\S+|(?<=' \()\d+(?=\) panicked)"
)
_WRAPPER = re.compile(
    r"\s*$|g?make(\[\d+\])?: |npm (ERR!|error)|\s*ELIFECYCLE|error Command failed|info Visit "
)

# Of pytest, Cargo, Jest and Vitest.
_SUMMARY = (
    r"^(?:=+ )?(?:\d+ [a-z]+, )*(?:\d+ (?:passed|failed|skipped|deselected|xfailed|errors?)|no tests ran)"
    r"(?:, \d+ [a-z ]+)* in [\d.]+s.*|^test result: .*|^Tests: +\d.*|^ +Tests +\d.*"
)


@dataclass(frozen=True)
class _Report:
    failures: list[tuple[str, str]]
    """Each test's name, and what it said."""
    failed: int
    rest: str
    """What was printed after the report."""


def named_failures(output: str) -> dict[str, str]:
    """How each test failed, without what differs between two runs; empty unless that is the whole failure."""
    report = _report(output)
    if not report or not all(map(_WRAPPER.match, report.rest.split("\n"))):
        return {}
    failures = {name.strip(): steady(said) for name, said in report.failures}
    return failures if len(failures) == report.failed else {}


def counted(output: str) -> tuple[int, int] | None:
    """How many tests passed and how many were skipped, in every report that the output holds."""
    plain = _COLOUR.sub("", output)
    counts = [
        (_count("passed", line), _count("skipped|ignored|todo", line)) for line in _find(_SUMMARY, plain)
    ]
    for ran, end in _find(r"^Ran (\d+) tests? in .*\n\n(.*)", plain):
        skipped = sum(map(int, _find(r"skipped=(\d+)", end)))
        counts.append((max(0, int(ran) - sum(map(int, _find(r"=(\d+)", end)))), skipped))
    node = _find(r"^. pass (\d+)\n. fail \d+\n. cancelled \d+(?:\n. skipped (\d+))?", plain)
    counts += [(int(passed), int(skipped or 0)) for passed, skipped in node]
    # Go counts nothing, and names no passing test unless asked to.
    if _find(r"^(?:ok  |FAIL|\?   )\t", plain):
        passed = _find(r"^ok  \t(?!.*\[no tests to run\])|^ *--- PASS", plain)
        counts.append((len(passed), len(_find(r"^ *--- SKIP", plain))))
    return (sum(passed for passed, _ in counts), sum(skipped for _, skipped in counts)) if counts else None


def steady(message: str) -> str:
    """Without what differs between two runs."""
    return " ".join(_NOISE.sub("", message).split())


def _report(output: str) -> _Report | None:
    plain = _COLOUR.sub("", output)
    reports = [report for read in _RUNNERS if (report := read(plain))]
    return reports[0] if len(reports) == 1 else None


def _pytest(output: str) -> _Report | None:
    end = _only(r"^(?:=+ )?((?:\d+ [a-z ]+, )*\d+ [a-z ]+) in [\d.]+s.*$", output)
    if not end or _find(r"^!+ .* !+$|^(?:FAIL|ERROR:) .*[Cc]overage", output):
        return None
    # A line of `_ _ _` only parts the frames of one traceback.
    sections = _blocks(r"^_+ (?!_ )(?:ERROR at \w+ of )?(.+?) _+$", output)
    failures = []
    for name, said in _find(r"^(?:FAILED|ERROR) (\S+?::[^\s\[]+(?:\[.*?\])?)(?: - (.*))?$", output):
        title = name.partition("::")[2].replace("::", ".")
        errors = [line for head, body in sections if head == title for line in _find(r"^E (.*)", body)]
        failures.append((name, "\n".join(errors) or said))
    return _Report(failures, _count("failed|errors?", end[1]), output[end.end() :])


def _unittest(output: str) -> _Report | None:
    end = _only(r"^-{70}\nRan (\d+) tests? in .*\n\nFAILED \((.*)\)$", output)
    if not end or "unittest.loader._FailedTest" in output or _find(r"^ERROR: setUp(?:Class|Module) ", output):
        return None
    blocks = _blocks(r"^={70}\n(?:FAIL|ERROR): (.+)$", output[: end.start()])
    failures = [(name, "\n".join(_find(r"^(?!Traceback)\w.*", body))) for name, body in blocks]
    failed = sum(map(int, _find(r"(?:^|, )(?:failures|errors|unexpected successes)=(\d+)", end[2])))
    return _Report(failures, failed, output[end.end() :])


def _go(output: str) -> _Report | None:
    packages = list(re.finditer(r"^(ok  |FAIL|\?   )\t(\S+)(.*)$(?:\nFAIL$)?", output, re.MULTILINE))
    if not packages or _find(r"^(?:panic|fatal error): |\[\w+ failed\]$", output):
        return None
    failures, start = [], 0
    for package in packages:
        found = _find(r"^ *--- FAIL: (\S+) .*((?:\n +(?! |--- ).*)*)", output[start : package.start()])
        if package[1] == "FAIL" and not found:
            return None
        failures += [(f"{package[2]} {name}", said) for name, said in found]
        start = package.end()
    return _Report(failures, len(failures), output[start:])


def _cargo(output: str) -> _Report | None:
    # Only --no-fail-fast prints this. Without it, the targets after a failing one are never run.
    end = _only(r"^error: (\d+) targets? failed:(?:\n +`.*`)+", output)
    results = _find(r"^test result: .*", output)
    if not end or int(end[1]) != sum("FAILED" in result for result in results):
        return None
    blocks = _blocks(r"^---- (.+) stdout ----$", output)
    failures = [(name, re.split(r"\nnote: run with|\nfailures:", body)[0]) for name, body in blocks]
    counts = "\n".join(results)
    return _Report(failures, _count("failed", counts), output[end.end() :])


def _jest(output: str) -> _Report | None:
    end = _only(r"^Test Suites: (.*)\nTests: (.*)(?:\n(?:Snapshots:|Time:|Ran all ).*)*", output)
    if not end or " of " in end[1] or _find(r"Test suite failed to run|threshold .* not met", output):
        return None
    failures = [
        (f"{file} {name}", re.split(r"\n +>? *\d+ \||\n +at ", said)[0])
        for file, body in _blocks(r"^ ?FAIL +(\S+).*$", output[: end.start()])
        for name, said in _blocks(r"^  ● (?!Console$)(.+)$", body)
    ]
    return _Report(failures, _count("failed", end[2]), output[end.end() :])


def _vitest(output: str) -> _Report | None:
    end = _only(r"^ +Test Files .*\n +Tests (.*)(?:\n +(?:Start at|Duration) .*)*", output)
    if not end or _find(r"Failed Suites|Unhandled Errors|does not meet .*threshold", output):
        return None
    blocks = _blocks(r"^ FAIL +(.+ > .+)$", output[: end.start()])
    failures = [(name, body.partition("\n ❯")[0]) for name, body in blocks]
    return _Report(failures, _count("failed", end[1]), output[end.end() :])


def _node(output: str) -> _Report | None:
    """`node --test`, which prints TAP up to Node 22 and a list after that."""
    end = _only(r"^. pass (\d+)\n. fail (\d+)\n. cancelled 0(?:\n[#ℹ] .*)*", output)
    if not end or _find(r"^ *exitCode: |^  'test failed'$", output):  # A whole file that did not load.
        return None
    rest, _, listed = output[end.end() :].partition("✖ failing tests:")
    blocks = _blocks(r"^✖ (.+?) \([\d.]+ms\)$", listed)
    failures = [(name, re.split(r"\n +at |\ntest at ", said)[0]) for name, said in blocks]
    for name, body in _find(r"^ *not ok \d+ - (.+)\n *---\n((?:.*\n)*?) *\.\.\.$", output):
        if "'subtestsFailed'" not in body:
            failures.append((name, body.partition("error:")[2].partition(" stack:")[0]))
    return _Report(failures, int(end[2]), rest)


_RUNNERS: Iterable[Callable[[str], _Report | None]] = (_pytest, _unittest, _go, _cargo, _jest, _vitest, _node)


def _find(pattern: str, text: str) -> list[Any]:
    return re.findall(pattern, text, re.MULTILINE)


def _only(pattern: str, text: str) -> re.Match[str] | None:
    found = list(re.finditer(pattern, text, re.MULTILINE))
    return found[0] if len(found) == 1 else None


def _blocks(heading: str, text: str) -> list[tuple[str, str]]:
    """What `heading` captures, each with the text up to the next."""
    pieces = re.split(heading, text, flags=re.MULTILINE)
    return list(zip(pieces[1::2], pieces[2::2], strict=True))


def _count(words: str, summary: str) -> int:
    return sum(map(int, _find(rf"(\d+) (?:{words})\b", summary)))


JUNIT_GLOBS = (
    "**/surefire-reports/TEST-*.xml",
    "**/failsafe-reports/TEST-*.xml",
    "**/build/test-results/**/*.xml",
)
PYTEST_REPORT = "$REBUT_OUTPUT/pytest.xml"

_PYTEST_SUMMARY = re.compile(r"^(?:=+ )?(?:\d+ [a-z ]+, )*\d+ [a-z ]+ in [\d.]+s", re.MULTILINE)


@dataclass
class TestReport:
    source: Literal["pytest", "junit", "output"]
    failures: dict[str, str] = field(default_factory=dict)
    """How each test failed, without what differs between two runs. Empty unless all are named."""
    skips: dict[str, str] = field(default_factory=dict)
    """Each skipped test's reason, where the runner names them."""
    passed: int | None = None
    """None where no runner's report was found."""
    skipped: int = 0


def read_report(done: Completed) -> TestReport:
    cases = [case for path, text in sorted(done.files.items()) for case in _cases(path, text)]
    counts = counted(done.output)
    is_pytest = PYTEST_REPORT in done.files
    # A second pytest in one command overwrites the report of the first.
    if not cases or (is_pytest and len(_PYTEST_SUMMARY.findall(done.output)) > 1):
        failures = named_failures(done.output)
        passed, skipped = counts or (None, 0)
        return TestReport("output", failures, {}, passed, skipped)
    report = TestReport("pytest" if is_pytest else "junit")
    for name, case in cases:
        if faults := [*case.iterfind("failure"), *case.iterfind("error")]:
            report.failures[name] = report.failures.get(name, "") + steady("\n".join(map(_said, faults)))
        elif (skip := case.find("skipped")) is not None and skip.get("type") != "pytest.xfail":
            report.skips[name] = f"{skip.get('message', '')} {skip.text or ''}".strip()
    report.skipped = len(report.skips)
    # Another runner may have spoken in the same command, and written no XML.
    report.passed = max(len(dict(cases)) - len(report.failures) - report.skipped, counts[0] if counts else 0)
    return report


def _cases(path: str, text: str) -> Iterable[tuple[str, ElementTree.Element]]:
    # A report needs no entities, and they can blow up.
    if not path.endswith(".xml") or "<!DOCTYPE" in text.partition("<testsuite")[0]:
        return
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError:
        return
    for case in root.iter("testcase"):
        owner, name = case.get("classname", ""), case.get("name", "")
        yield _node_id(owner, name) if path == PYTEST_REPORT else f"{owner}::{name}".lstrip(":"), case


def _node_id(owner: str, name: str) -> str:
    """pytest's own name for a test. A whole module that failed or was skipped has no owner."""
    parts = (owner or name).split(".")
    classes = next((place for place, part in enumerate(parts) if place and part[:1].isupper()), len(parts))
    return "::".join([f"{'/'.join(parts[:classes])}.py", *parts[classes:], *([name] if owner else [])])


def _said(fault: ElementTree.Element) -> str:
    return " ".join(filter(None, (fault.get("type"), fault.get("message")))) or fault.text or ""
