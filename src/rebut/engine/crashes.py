"""What to tell a person about an error that rebut did not expect."""

import platform
import traceback
from importlib.metadata import version
from tempfile import NamedTemporaryFile

from rebut.text.quoting import one_line

_MOST_CHARS = 200


def crash_message(error: BaseException) -> str:
    """A short message, with the path of a file that holds the traceback and that only the user can read."""
    # The frames may hold the very memory that ran out.
    traceback.clear_frames(error.__traceback__)
    cause = error
    while isinstance(cause, BaseExceptionGroup):
        cause = cause.exceptions[0]
    if isinstance(cause, MemoryError):
        what = "There is not enough memory. Allow more, or list the project's largest files in .gitignore."
    else:
        said = one_line(traceback.format_exception_only(cause)[-1])[:_MOST_CHARS]
        what = f"This is a bug in rebut ({said}). No accepted turn is lost."
    try:
        with NamedTemporaryFile(prefix="rebut-crash-", suffix=".txt", delete=False) as file:
            about = f"rebut {version('rebut')}, Python {platform.python_version()}, {platform.system()}\n\n"
            file.write("".join([about, *traceback.format_exception(error)]).encode(errors="backslashreplace"))
    except OSError as failure:
        return f"{what} The traceback could not be saved: {failure.strerror}."
    return f"{what} The traceback is in {file.name}"
