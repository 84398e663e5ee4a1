"""`python -m unittest`, with a JUnit report. The project's own Python runs this text; nothing imports it."""

import os
import runpy
import sys
import unittest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree


class Result(unittest.TextTestResult):
    def startTestRun(self) -> None:
        self.suite = ElementTree.Element("testsuite")

    def addSuccess(self, test: Any) -> None:
        super().addSuccess(test)
        self.case(test)

    def stopTestRun(self) -> None:
        for test, said in (*self.failures, *self.errors, *((t, "") for t in self.unexpectedSuccesses)):
            lines = [line for line in said.splitlines()[1:] if not line.startswith(" ")]
            # XML cannot hold every character.
            ElementTree.SubElement(self.case(test), "failure", message=ascii(" ".join(lines))[1:-1])
        for test, reason in self.skipped:
            ElementTree.SubElement(self.case(test), "skipped", message=ascii(reason)[1:-1])
        for test, _ in self.expectedFailures:
            ElementTree.SubElement(self.case(test), "skipped", type="xfail")
        ElementTree.ElementTree(self.suite).write(REPORT)

    def case(self, test: Any) -> ElementTree.Element:
        test = getattr(test, "test_case", test)
        # A module or a class that could not be set up stands for tests that never ran.
        if self.shouldStop or not isinstance(test, unittest.TestCase) or "._FailedTest." in test.id():
            self.suite.set("partial", "true")
        owner, _, name = test.id().rpartition(".")
        return ElementTree.SubElement(self.suite, "testcase", classname=owner, name=name)


if __name__ == "__main__":
    REPORT = Path(os.environ["REBUT_OUTPUT"], "unittest.xml")
    sys.path[:1] = [entry or str(Path.cwd()) for entry in sys.path[:1]]
    unittest.TextTestRunner.resultclass = Result  # type: ignore[assignment]
    runpy.run_module("unittest", run_name="__main__", alter_sys=True)
