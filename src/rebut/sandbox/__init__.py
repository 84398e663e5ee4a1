"""Where seats and commands run, and what they may touch there. See docs/safety.md and docs/projects.md."""

from rebut.config import RunSettings
from rebut.sandbox.choice import Probe, Sandbox, find_sandbox, survey
from rebut.sandbox.completed import Completed, Limits
from rebut.sandbox.nested import keep_event_loops_wakeable
from rebut.sandbox.process import Connection
from rebut.sandbox.program import Program
from rebut.sandbox.workspace import Workspace

__all__ = [
    "Completed",
    "Connection",
    "Limits",
    "Probe",
    "Program",
    "RunSettings",
    "Sandbox",
    "Workspace",
    "find_sandbox",
    "survey",
]

# Here, since each of rebut's event loops starts after this import. It changes nothing where `send` works.
keep_event_loops_wakeable()
