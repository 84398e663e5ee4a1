"""A GitHub Enterprise server on loopback, with one repository, acme/shop, and one pull request, number 7."""

import json
import re
import threading
import traceback
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlsplit

import graphql
from support import github_api
from support.checkouts import git

NUMBER = 7
BOT = "github-actions[bot]"
PERMISSIONS = {"admin": {"pulls", "contents"}, "workflow": {"pulls"}, "read-only": set()}
"""What each token may write. All are the same account."""

_PAGE = 2
"""Whatever is asked for, so that a few items need paging."""
_LONGEST_BODY = 65_536
_FORBIDDEN = "Resource not accessible by integration"


class Refused(Exception):
    def __init__(self, status, message, headers=None, **fields):
        self.status, self.headers, self.answer = status, headers or {}, {"message": message, **fields}


@dataclass
class Comment:
    id: int
    body: str
    login: str = BOT
    path: str | None = None
    lines: tuple[int, int] | None = None
    resolved: bool = False


class GitHub:
    def __init__(self, host, bare):
        self.host, self.bare = host, bare
        self.url = f"http://{host}/acme/shop/pull/{NUMBER}"
        self.is_private = True
        self.threads, self.comments, self.writes, self.tokens, self.faults = [], [], [], [], []
        self.refusals = {}
        """By operation id, or "graphql": what its next requests get."""
        self.ids = count(2**33)

    def pull(self):
        head, base = (git(self.bare, "rev-parse", ref) for ref in (f"refs/pull/{NUMBER}/head", "main"))
        return {
            "number": NUMBER,
            "state": "open",
            "title": "Simplify the total",
            "body": "Totals stay as they are.",
            "html_url": self.url,
            "head": {"sha": head, "ref": "simplify"},
            "base": {"sha": base, "ref": "main"},
        }

    def answer(self, method, target, token, body):
        self.tokens.append(token)
        if token and token not in PERMISSIONS:
            raise Refused(401, "Bad credentials")
        url = urlsplit(target)
        if url.path == "/api/graphql":
            self._refuse_as_told("graphql")
            return 200, {}, self._graphql(token, **body)
        assert url.path.startswith("/api/v3/"), url.path
        query = dict(parse_qsl(url.query))
        called, values = github_api.operation(method, url.path.removeprefix("/api/v3"), query, body)
        self._refuse_as_told(called["operationId"])
        self._admit(method, token, values, body)
        answer = getattr(self, re.sub(r"\W", "_", called["operationId"]))(**values | (body or {}))
        status, headers = 201 if "201" in called["responses"] else 200, {}
        github_api.check_answer(called, status, answer)
        if method != "GET":
            self.writes.append(called["operationId"])
        if isinstance(answer, list):
            page = int(query.get("page", 1))
            if len(answer) > page * _PAGE:
                headers["Link"] = f'<http://{self.host}{url.path}?page={page + 1}>; rel="next"'
            answer = answer[(page - 1) * _PAGE : page * _PAGE]
        return status, headers, answer

    def _refuse_as_told(self, operation):
        if self.refusals.get(operation):
            raise self.refusals[operation].pop(0)

    def _admit(self, method, token, values, body):
        number = values.get("pull_number") or values.get("issue_number") or NUMBER
        is_ours = (values["owner"], values["repo"], int(number)) == ("acme", "shop", NUMBER)
        if not is_ours or (self.is_private and not token):
            raise Refused(404, "Not Found")
        if method != "GET" and "pulls" not in PERMISSIONS.get(token, ()):
            raise Refused(403, _FORBIDDEN)
        for item in [body, *body.get("comments", ())] if body else ():
            if not 0 < len(item.get("body", "").strip()) <= _LONGEST_BODY:
                raise Refused(422, "Unprocessable Entity", errors=["Body is empty or too long"])

    def pulls_get(self, **_):
        return self.pull()

    def repos_list_pull_requests_associated_with_commit(self, commit_sha, **_):
        if commit_sha not in git(self.bare, "rev-list", "--all"):
            raise Refused(422, f"No commit found for SHA: {commit_sha}")
        return [self.pull()] if commit_sha in git(self.bare, "rev-list", self._range("..")) else []

    def pulls_list_files(self, **_):
        paths = git(self.bare, "diff", "--name-only", "-z", self._range("...")).split("\0")[:-1]
        return [{"filename": path, "patch": self._patch(path)} for path in paths]

    def pulls_create_review(self, commit_id, event, comments, **_):
        assert event == "COMMENT", "rebut neither approves nor blocks as a reviewer"
        if commit_id not in git(self.bare, "rev-list", self._range("..")).split():
            raise Refused(
                422, "Unprocessable Entity", errors=["The commitOID is not part of the pull request"]
            )
        self.threads += [self._thread(**comment) for comment in comments]
        return {"id": next(self.ids)}

    def _thread(self, path, body, line, side, start_line=None, start_side=None):
        assert (side, start_side) == ("RIGHT", start_line and "RIGHT")
        if start_line is not None and start_line >= line:
            raise Refused(422, "Unprocessable Entity", errors=["Start line must precede the end line"])
        for first, size in re.findall(r"^@@ \S+ \+(\d+)(?:,(\d+))? @@", self._patch(path), re.MULTILINE):
            if int(first) <= (start_line or line) and line < int(first) + int(size or 1):
                return Comment(next(self.ids), body, path=path, lines=(start_line or line, line))
        raise Refused(422, "Unprocessable Entity", errors=["Line could not be resolved"])

    def pulls_update_review_comment(self, comment_id, body, **_):
        return self._edit(self.threads, comment_id, body)

    def issues_list_comments(self, **_):
        return [{"id": c.id, "body": c.body, "user": c.login and {"login": c.login}} for c in self.comments]

    def issues_create_comment(self, body, **_):
        self.comments.append(Comment(next(self.ids), body))
        return {"id": self.comments[-1].id}

    def issues_update_comment(self, comment_id, body, **_):
        return self._edit(self.comments, comment_id, body)

    def _edit(self, comments, id, body):
        for comment in comments:
            if comment.id == int(id):
                comment.body = body
                return {"id": comment.id}
        raise Refused(404, "Not Found")

    def _range(self, dots):
        return f"main{dots}refs/pull/{NUMBER}/head"

    def _patch(self, path):
        _, mark, rest = git(self.bare, "diff", self._range("..."), "--", path).partition("@@")
        return mark + rest

    def _graphql(self, token, query, variables):
        if not token:
            raise Refused(401, "This endpoint requires you to be authenticated.")

        def resolve(_, input):
            if "contents" not in PERMISSIONS[token]:
                raise PermissionError(_FORBIDDEN)
            (thread,) = (thread for thread in self.threads if f"T{thread.id}" == input["threadId"])
            thread.resolved = True
            self.writes.append("resolveReviewThread")
            return {"thread": _node(thread)}

        def threads(_, first, after=None):
            assert 1 <= first <= 100
            start = int(after or 0)
            page = {"hasNextPage": len(self.threads) > start + _PAGE, "endCursor": str(start + _PAGE)}
            return {"pageInfo": page, "nodes": map(_node, self.threads[start : start + _PAGE])}

        def repository(_, owner, name, followRenames):
            assert (owner, name) == ("acme", "shop")
            return {"pullRequest": lambda _, number: {"reviewThreads": threads} if number == NUMBER else None}

        root = {"viewer": {"login": BOT}, "repository": repository, "resolveReviewThread": resolve}
        done = graphql.graphql_sync(github_api.graphql_schema(), query, root, variable_values=variables)
        assert all(error.message == _FORBIDDEN for error in done.errors or ()), done.errors
        errors = {"errors": [{"type": "FORBIDDEN", "message": _FORBIDDEN}]} if done.errors else {}
        return {"data": done.data, **errors}


def _node(thread):
    is_app = thread.login.endswith("[bot]")
    author = {"__typename": "Bot" if is_app else "User", "login": thread.login.removesuffix("[bot]")}
    first = {"fullDatabaseId": str(thread.id), "body": thread.body, "author": author}
    return {"id": f"T{thread.id}", "isResolved": thread.resolved, "comments": {"nodes": [first]}}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        github, sent = self.server.github, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers.get("Authorization", "").partition(" ")[2]
        try:
            assert self.headers["User-Agent"], "GitHub refuses a request with no User-Agent"
            status, headers, answer = github.answer(
                self.command, self.path, token, json.loads(sent or "null")
            )
        except Refused as refusal:
            status, headers, answer = refusal.status, refusal.headers, refusal.answer
        except Exception:
            github.faults.append(traceback.format_exc())
            status, headers, answer = 500, {}, {"message": "The request is not as GitHub describes it."}
        self.send_response(status)
        for name, value in {"Content-Type": "application/json; charset=utf-8", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = do_PATCH = respond

    def log_message(self, *_):
        pass


@contextmanager
def serving(project, bare):
    """Makes the server the project's `origin`. git itself is led past it, to the `bare` repository."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.github = github = GitHub(f"127.0.0.1:{server.server_port}", bare)
        git(project, "init", "--quiet", "--bare", "--initial-branch=main", str(bare))
        add_remote(project, github)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield github
        finally:
            server.shutdown()
    assert not github.faults, github.faults[0]


def add_remote(project, github, name="origin"):
    url = f"http://{github.host}/acme/shop.git"
    git(project, "remote", "add", name, url)
    git(project, "config", f"url.{github.bare}.insteadOf", url)


def push(project):
    """HEAD becomes the pull request's head, and `main` its base."""
    git(project, "push", "--quiet", "--force", "origin", "main", f"HEAD:refs/pull/{NUMBER}/head")
