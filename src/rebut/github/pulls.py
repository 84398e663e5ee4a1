"""A pull request, and its commits."""

import asyncio
import json
import os
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

from gidgethub import BadRequest

from rebut.errors import InputError, RebutError
from rebut.git import GitError, git
from rebut.git.repository import Repository
from rebut.github.address import Address, locate
from rebut.github.client import Client, connect
from rebut.text.quoting import one_line

# How the user reaches their remote.
_TRANSPORT = ("GIT_ASKPASS", "GIT_SSH", "GIT_SSL_", "GIT_PROXY_", "GIT_HTTP_")
_ONLY_OBJECTS = (
    "--refmap=",
    "--no-write-fetch-head",
    "--no-tags",
    "--no-prune",
    "--no-recurse-submodules",
    "--no-auto-maintenance",
)


@dataclass(frozen=True)
class PullRequest:
    number: int
    title: str
    body: str
    url: str
    head_commit: str
    head_branch: str
    base_commit: str
    """A commit of the base branch, which the head may not contain: the change starts at their merge-base."""
    base_branch: str
    from_fork: bool = False

    @classmethod
    def of(cls, data: Any) -> "PullRequest":
        try:
            head, base = data["head"], data["base"]
            facts = (data["number"], data["title"], data["body"] or "", data["html_url"])
            source, target = ((end.get("repo") or {}).get("full_name") for end in (head, base))
            return cls(*facts, head["sha"], head["ref"], base["sha"], base["ref"], source != target)
        except (KeyError, TypeError, AttributeError):
            raise RebutError("The answer is no pull request. Check that the remote is on GitHub.") from None


def pull_request(root: Path, reference: str | int) -> PullRequest:
    """The pull request with this number or URL. Its commits become readable, and no ref or file changes."""
    address, number = locate(root, reference)
    pull = _of_workflow(address, number) or asyncio.run(_asked(address, number))
    _fetch(root, address, pull)
    return pull


async def read_pull(client: Client, number: int) -> PullRequest:
    address = client.address
    try:
        return PullRequest.of(await client.getitem(f"/repos/{address.slug}/pulls/{number}"))
    except BadRequest as error:
        if error.status_code != HTTPStatus.NOT_FOUND:
            raise
    private = (
        "the token needs access to it." if client.oauth_token else f"it takes a token. {address.token_advice}"
    )
    raise InputError(
        f"{address.server}/{address.slug} shows no pull request {number}. Check the number. "
        f"If the repository is private, {private}"
    )


async def open_pulls(client: Client, commit: str) -> list[PullRequest]:
    """Those that hold this commit."""
    listing = client.getiter(f"/repos/{client.address.slug}/commits/{commit}/pulls?per_page=100")
    try:
        return [PullRequest.of(data) async for data in listing if data["state"] == "open"]
    except BadRequest as error:
        # The answer for a commit that was never pushed.
        if error.status_code != HTTPStatus.UNPROCESSABLE_ENTITY:
            raise
    return []


async def _asked(address: Address, number: int) -> PullRequest:
    async with connect(address) as client:
        return await read_pull(client, number)


def _of_workflow(address: Address, number: int) -> PullRequest | None:
    """The one that started this GitHub Actions job, so that the step that runs agents needs no token."""
    try:
        pull = PullRequest.of(json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())["pull_request"])
    except (KeyError, OSError, ValueError, RebutError):
        return None
    return pull if pull.url.lower() == f"{address.server}/{address.slug}/pull/{number}".lower() else None


def _fetch(root: Path, address: Address, pull: PullRequest) -> None:
    repository = Repository.at(root)
    refs = {pull.head_commit: f"refs/pull/{pull.number}/head", pull.base_commit: pull.base_commit}
    missing = [ref for commit, ref in refs.items() if not repository.commit(commit)]
    if not missing:
        return
    env = {name: value for name, value in os.environ.items() if name.startswith(_TRANSPORT)}
    try:
        git(root, "fetch", "--quiet", *_ONLY_OBJECTS, "--end-of-options", address.remote, *missing, env=env)
    except GitError as error:
        raise RebutError(
            f"The commits of {pull.url} could not be fetched ({one_line(error.said)[:500]}). "
            f"Check that `git fetch {address.remote}` works without asking for a password."
        ) from None
    if not all(map(repository.commit, refs)):
        raise RebutError(f"The branch of {pull.url} moved while it was fetched. Run this again.")
