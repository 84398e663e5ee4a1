"""Standard streams that may be closed, full, or read by someone who leaves early."""

import io
import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Output(io.FileIO):
    """A reader that has gone changes neither the work nor the exit status."""

    _is_lost = False

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            if not self._is_lost:
                return super().write(data)
        except OSError as error:
            self._is_lost = True
            # A result that was wanted and could not be saved is a failure. Progress is not.
            if self.fileno() == 1 and not isinstance(error, BrokenPipeError):
                raise
        return memoryview(data).nbytes


def prepare_streams() -> None:
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        stream = getattr(sys, name)
        if stream is None:
            # Else the next file to be opened, such as the log, would take its number.
            os.dup2(nothing := os.open(os.devnull, os.O_RDWR), number)
            os.set_inheritable(number, True)
            if nothing != number:
                os.close(nothing)
        if number and stream is getattr(sys, f"__{name}__"):
            output = io.BufferedWriter(_Output(number, "w", closefd=False))
            encoding = stream.encoding if stream else "utf-8"
            setattr(sys, name, io.TextIOWrapper(output, encoding, "backslashreplace", line_buffering=True))
    sys.stdin = sys.stdin or os.fdopen(0, closefd=False)
