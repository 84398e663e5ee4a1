"""Where seats and commands run, and what they may touch there. See docs/safety.md."""

from rebut.sandbox.choice import Probe, Sandbox, find_sandbox, survey
from rebut.sandbox.process import Completed
from rebut.sandbox.program import Program
from rebut.sandbox.workspace import Workspace

__all__ = ["Completed", "Probe", "Program", "Sandbox", "Workspace", "find_sandbox", "survey"]
