"""The team's page: a login, the repositories with their spend, and each repository's debates with forms."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlencode

from markupsafe import Markup
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route

from rebut.commands.project import Project
from rebut.commands.steering import require_reason
from rebut.core.debate import Debate
from rebut.core.events import Decided, Event
from rebut.errors import InputError
from rebut.formats import format_named
from rebut.team import admission, budgets
from rebut.team.access import Access
from rebut.team.login import COOKIE, Reader, form_of, within_site
from rebut.team.postgres import spend, status
from rebut.team.postgres.tokens import DECIDE, READ, SESSION_DAYS, Tokens
from rebut.team.projects import Projects
from rebut.team.remote_server import checked_repository, page_path
from rebut.team.sharing import sharing_of
from rebut.text.quoting import printable
from rebut.web.html import Frame, Visit, document, render
from rebut.web.site import Site

Form = dict[str, str]

_DECISIONS = ("accept", "modify", "reject")


class Pages:
    def __init__(self, projects: Projects, closing: threading.Event) -> None:
        self._projects, self._database = projects, projects.database
        self._tokens = Tokens(projects.database)
        self._site = Site(self._visit, closing)

    def routes(self) -> list[BaseRoute]:
        return [
            Route("/", self.home),
            Route("/login", self.login_form),
            _posted("/login", self.log_in),
            _posted("/logout", self.log_out),
            Mount("/r/{repository}", routes=[*self._site.routes(), _posted("/act", self.act)]),
        ]

    def home(self, request: Request) -> Response:
        reader, database = Reader.of(request, self._tokens), self._database
        return page(
            "Repositories",
            "home",
            reader=reader,
            repositories=[one for one in status.repositories(database) if reader.token.covers(one.name)],
            today=spend.by_repository(database, days=1),
            month=spend.by_repository(database, days=30),
            nothing=spend.Spend(),
            daily=budgets.daily(database),
            used_up=budgets.used_up(database),
            workers=status.live_workers(database),
            jobs=status.jobs(database),
            path_of=page_path,
        )

    def login_form(self, request: Request) -> Response:
        return page("Log in", "login", next=request.query_params.get("next", "/"), is_refused=False)

    def log_in(self, request: Request, form: Form) -> Response:
        token = self._tokens.with_secret(form.get("token", "").strip())
        if not token or not token.has(READ):
            return page("Log in", "login", 403, next=form.get("next", "/"), is_refused=True)
        response = RedirectResponse(within_site(form.get("next", "/")), 303)
        is_secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            COOKIE, self._tokens.log_in(token), SESSION_DAYS * 86_400, secure=is_secure, httponly=True
        )
        return response

    def log_out(self, request: Request, form: Form) -> Response:
        (reader := Reader.of(request, self._tokens)).require_own(form)
        self._tokens.log_out(reader.session)
        response = RedirectResponse("/login", 303)
        response.delete_cookie(COOKIE)
        return response

    def act(self, request: Request, form: Form) -> Response:
        (reader := Reader.of(request, self._tokens)).require_own(form)
        access, id = _access(reader, request), form.get("debate", "")
        admission.decide(self._projects, access, id, partial(_events, form))
        return RedirectResponse(f"{page_path(access.repository)}?{urlencode({'task_id': id})}", 303)

    def _visit(self, request: Request) -> Visit:
        reader = Reader.of(request, self._tokens)
        name = _access(reader, request).repository
        forms = _Forms(reader, page_path(name))
        return Visit(
            partial(self._projects.open, name), name, page_path(name), controls=forms, look_seconds=1
        )


@dataclass(frozen=True)
class _Forms:
    reader: Reader
    base: str

    def bar(self) -> Markup:
        return render("team/account.html", reader=self.reader)

    def debate(self, debate: Debate) -> Markup:
        outcome = debate.closed.outcome if debate.closed else None
        waits = format_named(debate.format).awaits_decision(outcome, debate.headline())
        return self._form(debate, "", {name: name.capitalize() for name in _DECISIONS if waits})

    def finding(self, debate: Debate, finding: Mapping[str, Any]) -> Markup:
        actions = sharing_of(debate).actions.items()
        return self._form(
            debate, finding["id"], {name: a.label for name, a in actions if a.applies(debate, finding)}
        )

    def _form(self, debate: Debate, finding: str, actions: dict[str, str]) -> Markup:
        if not actions or not self.reader.token.has(DECIDE):
            return Markup()
        return render("team/actions.html", forms=self, debate=debate, finding=finding, actions=actions)


def page(title: str, template: str, status: int = 200, /, **values: object) -> Response:
    return HTMLResponse(document(Frame(title, render(f"team/{template}.html", **values)), None), status)


def _posted(path: str, handler: Callable[[Request, Form], Response]) -> Route:
    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(handler, request, await form_of(request))

    return Route(path, endpoint, methods=["POST"])


def _access(reader: Reader, request: Request) -> Access:
    try:
        return Access(reader.token, checked_repository(request.path_params["repository"].replace("~", "/")))
    except InputError:
        raise HTTPException(404, "There is no such repository, or your token is not for it.") from None


def _events(form: Form, project: Project, debate: Debate) -> Sequence[Event]:
    name, reason = form.get("action", ""), require_reason(form.get("reason", ""))
    if name in _DECISIONS:
        required = filter(None, (printable(line.strip()) for line in form.get("required", "").splitlines()))
        return debate.verdict(
            Decided.model_validate({"decision": name, "reason": reason, "required": [*required]})
        )
    if not (action := sharing_of(debate).actions.get(name)):
        raise InputError(f"A {debate.format} has no action {name[:100]!r}.")
    return action.events(project, debate, form.get("finding", ""), reason)
