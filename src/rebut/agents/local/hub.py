"""Files from the Hugging Face hub, with its failures put into words."""

import errno
import io
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import constants, errors, hf_hub_download, logging, model_info
from tqdm import tqdm  # type: ignore[import-untyped]

from rebut.agents.local.progress import Advance, Progress
from rebut.errors import AgentError, InputError

_LISTING_SECONDS = 30
_WORTH_A_BAR = 20_000_000


class Refused(InputError):
    """The hub has no such model, or will not hand it out."""


class Unreachable(AgentError):
    """The hub gave no usable answer."""


def listing(repository: str) -> list[str]:
    with _explained(repository):
        return [file.rfilename for file in model_info(repository, timeout=_LISTING_SECONDS).siblings or ()]


def download(repository: str, file: str, progress: Progress) -> Path:
    label = f"Downloading {file if file.endswith('.gguf') else repository}"
    with _explained(f"{repository}/{file}"), progress.bar(label) as advance:
        return Path(hf_hub_download(repository, file, tqdm_class=_reporter(advance)))


def _reporter(advance: Advance) -> Any:
    class Reporter(tqdm):  # type: ignore[misc]
        def __init__(self, *, total: int | None = None, initial: int = 0, **_: Any) -> None:
            super().__init__(total=total, initial=initial, file=io.StringIO())
            # The hub only warns, and then fills the disk.
            if (total or 0) > shutil.disk_usage(constants.HF_HUB_CACHE).free:
                raise OSError(errno.ENOSPC, f"the disk has no room for {self.total / 1e6:,.0f} MB")
            self.update(0)

        def update(self, n: int = 1) -> None:
            self.n += n
            if (self.total or 0) >= _WORTH_A_BAR:
                advance(self.n, self.total)

        def update_transfer(self, n: int = 1) -> None:
            """Without this method the hub draws a second bar, for the bytes transferred."""

    return Reporter


@contextmanager
def _explained(name: str) -> Iterator[None]:
    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    warnings.filterwarnings("ignore", module="huggingface_hub")
    try:
        yield
    except (OSError, ValueError, RuntimeError, httpx2.HTTPError, errors.XetDownloadError) as error:
        # A refusal comes wrapped in "not found in the cache".
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else None
        raise _failure(name, cause or error) from None


def _failure(name: str, error: BaseException) -> Exception:
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    if status in (401, 403, 404, 410, 451):
        return Refused(
            f"The model hub has no {name}, or refuses it (HTTP {status}). "
            "Check the name; for a gated or private model, set HF_TOKEN."
        )
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError | TimeoutError):
        return AgentError(
            f"{name} cannot be saved in {constants.HF_HUB_CACHE}: {error.strerror}. "
            "Free some space, or set HF_HOME to another folder."
        )
    cause = f"HTTP {status}" if status else str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    return Unreachable(
        f"{name} could not be fetched from {constants.ENDPOINT} ({cause}). "
        "Check the network and try again, or name a model on disk: --agent local:PATH."
    )
