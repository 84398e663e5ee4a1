"""AI agents argue over a document or code; rebut checks their evidence and gives the verdict."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rebut.api import *  # noqa: F403
else:
    from rebut.api import __all__ as __all__
    from rebut.api import __getattr__ as __getattr__
