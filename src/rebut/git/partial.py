"""Partial clones, which lack the files of any commit that was never checked out."""

import os

from rebut.errors import InputError
from rebut.git.git import GitError, git
from rebut.git.repository import Repository

MAX_FETCHED = 20_000

# How the user's git reaches and logs in to a server.
_CONNECTION = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_PROXY", "GIT_HTTP", "GIT_ALLOW_PROTOCOL")


def fetch_missing(repository: Repository, commit: str) -> None:
    """Fetch the project's files at a commit, as `git diff` would. No branch moves."""
    if not any((repository.common_dir / "objects" / "pack").glob("*.promisor")):
        return
    # Folders first, since only they tell which files there are.
    for wanted in (("--filter=blob:none", "--no-walk", commit), (f"{commit}:./",)):
        listing = repository.ask("rev-list", "--objects", "--missing=print", "--quiet", *wanted) or ""
        if missing := [line[1:] for line in listing.split("\n") if line.startswith("?")]:
            _fetch(repository, commit, missing)


def _fetch(repository: Repository, commit: str, missing: list[str]) -> None:
    setting = repository.ask("config", "--get-regexp", r"^remote\..*\.promisor$") or "remote.origin.promisor"
    remote = setting.split()[0].removeprefix("remote.").removesuffix(".promisor")
    lack = f"This is a partial clone that lacks files of commit {commit[:12]}"
    step = f"Run `git fetch --refetch --no-filter {remote}`"
    if len(missing) > MAX_FETCHED:
        raise InputError(f"{lack}: over {MAX_FETCHED:,} of them. {step}, or choose a folder with -C.")
    if os.environ.get("GIT_NO_LAZY_FETCH", "0") not in ("", "0", "false"):
        raise InputError(f"{lack}, and GIT_NO_LAZY_FETCH is set. {step}.")
    options = ("--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--recurse-submodules=no", "--stdin")
    try:
        git(
            repository.root,
            *("-c", "fetch.negotiationAlgorithm=noop", "fetch", "--filter=blob:none", *options, "--", remote),
            stdin="\n".join(missing).encode(),
            env={name: value for name, value in os.environ.items() if name.startswith(_CONNECTION)},
        )
    except GitError as error:
        said = error.said.partition("\n")[0]
        raise InputError(f"{lack}, and {remote} did not send them ({said}). {step} once it can.") from None
