"""Compiled templates, kept where Python keeps compiled modules. Compiling is a third of a short command."""

import sys
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from pickle import UnpicklingError

from jinja2 import FileSystemBytecodeCache, __version__
from jinja2.bccache import Bucket


class TemplateCache(FileSystemBytecodeCache):
    """It holds code, so it lies only where rebut's own code does. A read-only install goes without."""

    def __init__(self) -> None:
        pattern = f"template-%s.jinja-{__version__}.{sys.implementation.cache_tag}"
        super().__init__(str(Path(cache_from_source(__file__)).parent), pattern)

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError):
                super().dump_bytecode(bucket)
