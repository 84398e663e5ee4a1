"""Where seats and commands run, and what they may touch there. See docs/safety.md and docs/projects.md."""

from rebut.config import RunSettings
from rebut.sandbox.backends import Probe, survey
from rebut.sandbox.process import Completed, Connection, Limits, keep_event_loops_wakeable
from rebut.sandbox.reading import how_to_allow
from rebut.sandbox.workspace import Program, Sandbox, Workspace, find_sandbox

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
    "how_to_allow",
    "survey",
]

# Here, since each of rebut's event loops starts after this import. It changes nothing where `send` works.
keep_event_loops_wakeable()
