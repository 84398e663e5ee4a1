"""The comments on a pull request: reading those that this token wrote, and writing more."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gidgethub import QueryError

from rebut.github.client import Client
from rebut.github.pulls import PullRequest
from rebut.text.diffs import hunks

# Only GraphQL tells whether a thread is resolved, and who a workflow's token is.
_THREADS = """
query ($owner: String!, $name: String!, $number: Int!, $after: String) {
  viewer { login }
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: 100, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes { id isResolved comments(first: 1) { nodes { fullDatabaseId body author { login } } } }
      }
    }
  }
}
"""
_RESOLVE = "mutation ($id: ID!) { resolveReviewThread(input: {threadId: $id}) { thread { isResolved } } }"


@dataclass(frozen=True)
class Comment:
    id: int
    body: str


@dataclass(frozen=True)
class Thread:
    id: str
    resolved: bool
    first: Comment


@dataclass(frozen=True)
class LineComment:
    path: str
    lines: range
    """Of the head commit, and within one hunk of the pull request's diff."""
    body: str

    def to_json(self) -> dict[str, Any]:
        start = {"start_line": self.lines[0], "start_side": "RIGHT"} if len(self.lines) > 1 else {}
        return {"path": self.path, **start, "line": self.lines[-1], "side": "RIGHT", "body": self.body}


class Conversation:
    def __init__(self, client: Client, pull: PullRequest) -> None:
        self._client = client
        self._pull = pull
        self._repository = f"/repos/{client.address.slug}"

    async def hunks(self) -> dict[str, list[range]]:
        """The lines of each file that can take a comment. One comment elsewhere fails a whole review."""
        files = self._client.getiter(f"{self._repository}/pulls/{self._pull.number}/files?per_page=100")
        return {
            file["filename"]: [range(h.first, h.first + h.count) for h in hunks(file.get("patch", ""))]
            async for file in files
        }

    async def own(self) -> tuple[list[Thread], list[Comment]]:
        """What this token's account started. Anyone can write a comment that looks like one of these."""
        login, nodes = await self._threads()
        threads = [
            Thread(node["id"], node["isResolved"], Comment(int(first["fullDatabaseId"]), first["body"]))
            for node in nodes
            for first in node["comments"]["nodes"]
            if _is(first["author"], login)
        ]
        listing = self._client.getiter(f"{self._repository}/issues/{self._pull.number}/comments?per_page=100")
        return threads, [Comment(c["id"], c["body"]) async for c in listing if _is(c["user"], login)]

    async def review(self, body: str, comments: Sequence[LineComment]) -> None:
        """GitHub takes all of the comments, or none."""
        review = {
            "commit_id": self._pull.head_commit,
            "event": "COMMENT",
            "body": body,
            "comments": [comment.to_json() for comment in comments],
        }
        await self._client.post(f"{self._repository}/pulls/{self._pull.number}/reviews", data=review)

    async def comment(self, body: str) -> None:
        await self._client.post(
            f"{self._repository}/issues/{self._pull.number}/comments", data={"body": body}
        )

    async def edit_comment(self, comment: Comment, body: str) -> None:
        await self._client.patch(f"{self._repository}/issues/comments/{comment.id}", data={"body": body})

    async def edit_thread(self, thread: Thread, body: str) -> None:
        await self._client.patch(f"{self._repository}/pulls/comments/{thread.first.id}", data={"body": body})

    async def resolve(self, thread: Thread) -> bool:
        """False if the token may not: GitHub asks for write permission on the repository's contents."""
        try:
            await self._client.graphql(_RESOLVE, endpoint=self._client.address.graphql, id=thread.id)
        except QueryError as error:
            if error.response["errors"][0].get("type") != "FORBIDDEN":
                raise
            return False
        return True

    async def _threads(self) -> tuple[str, list[Any]]:
        address = self._client.address
        pull = {"owner": address.owner, "name": address.name, "number": self._pull.number}
        nodes: list[Any] = []
        after = None
        while True:
            data = await self._client.graphql(_THREADS, endpoint=address.graphql, after=after, **pull)
            page = data["repository"]["pullRequest"]["reviewThreads"]
            nodes += page["nodes"]
            if not page["pageInfo"]["hasNextPage"]:
                return data["viewer"]["login"], nodes
            after = page["pageInfo"]["endCursor"]


def _is(author: dict[str, Any] | None, login: str) -> bool:
    # GraphQL drops the suffix from an app's name where it is the author. A deleted account is null.
    return author is not None and bool(author["login"].removesuffix("[bot]") == login.removesuffix("[bot]"))
