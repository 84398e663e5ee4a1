"""Makes Python, started inside `$REBUT_BASE`, import the base's code, whatever an editable install says.

A seat gets this file as `sitecustomize` on its PYTHONPATH. Any Python 3 may run it.
"""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

base, here = os.environ.get("REBUT_BASE"), os.path.dirname(__file__)  # noqa: PTH120
if base and (os.getcwd() + "/").startswith(base + "/"):  # noqa: PTH109
    sys.path[:0] = os.environ["REBUT_BASE_SOURCES"].split(os.pathsep)

# The installation may have a `sitecustomize` of its own, which this one would otherwise replace.
spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != here])
if spec and spec.loader:
    spec.loader.exec_module(module_from_spec(spec))
