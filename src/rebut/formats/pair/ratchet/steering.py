"""What a person may do to a pair debate, by its status."""

from rebut.errors import InputError
from rebut.formats.pair.ratchet.folder import Folder


def check_continuing(folder: Folder, how: str) -> None:
    id = folder.id
    if folder.status == "escalated" and how == "resume":
        raise InputError(
            f"{id} is escalated, so no turn is missing. Continue it with --another-round, or settle it "
            f"with `rebut verdict {id} accept|modify|reject --reason TEXT`."
        )
    if folder.is_unfinished and how == "another-round":
        raise InputError(f"{id} has not used its rounds. Continue it with --resume, --restart or --abandon.")
    if folder.status != "escalated" and not folder.is_unfinished:
        raise InputError(
            f"{id} has ended as {_ending(folder)}, so there is nothing to continue. Read it with "
            f"`rebut show {id}`, or start anew with `rebut pair`."
        )


def check_deciding(folder: Folder) -> None:
    if folder.is_unfinished:
        raise InputError(
            f"Only an escalated debate takes a verdict, and {folder.id} has not ended. "
            f"Run `rebut continue {folder.id}` with --resume or --abandon."
        )
    if folder.status != "escalated":
        raise InputError(
            f"Only an escalated debate takes a verdict, and {folder.id} has ended as {_ending(folder)}. "
            f"Read it with `rebut show {folder.id}`."
        )


def _ending(folder: Folder) -> str:
    return f"{folder.status} ({folder.verdict.decision})" if folder.verdict else folder.status
