"""What became of each test in a run: from JUnit XML where the runner wrote some, else from its output."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal
from xml.etree import ElementTree

from rebut.checks.failures import counted, named_failures, steady
from rebut.sandbox import Completed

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
