"""What every tool works with."""

import time
from dataclasses import dataclass, field

from rebut.api.project import Project
from rebut.web.server import Page


@dataclass(frozen=True)
class Desk:
    project: Project
    page: Page
    began: float = field(default_factory=time.monotonic)
