"""Bad requests get a quick, clear refusal, and leave nothing behind."""

import hashlib
import json
import socket

import pytest
from support import command
from support.checkouts import git
from support.team import use

import rebut
from rebut.team import transfer
from rebut.team.remote_server import Server
from rebut.team.transfer import GitObject

TABLES = ("debates", "events", "objects", "repositories")


def stored(team):
    return [team.rows(f"SELECT count(*) FROM rebut_{table}") for table in TABLES]


def git_object(kind, data):
    return GitObject(hashlib.sha1(f"{kind} {len(data)}\0".encode() + data).hexdigest(), kind, data)


def tree_of(name, inner, mode="100644"):
    return git_object("tree", f"{mode} {name}\0".encode() + bytes.fromhex(inner.id))


def post(team, path, body, token=None):
    return team.request("POST", f"/api/{path}?repository={team.repository}", token or team.full_token, body)


def opening(format="duel", seat=(), more=(), **fields):
    usual = {"path": "plan.md", "text": "A plan.", "topic": "Plan", "record": ".rp1/work/debates/plan.md"}
    if format == "verify":
        usual = {"goal": "Right?", "debaters": ["pro"], "rounds": 1, "room": 9000, "record": ".rebut/logs/x"}
    events = [
        (f"{format.title()}Opened", usual | fields),
        ("Joined", {"seat": {"name": "Ann", **dict(seat)}}),
        *more,
    ]
    return {"format": format, "after": 0, "events": [(kind, json.dumps(body)) for kind, body in events]}


@pytest.mark.parametrize(
    ("variables", "status", "message"),
    [
        ({"REBUT_TOKEN": ""}, 2, "holds no token"),
        ({"REBUT_TOKEN": "rebut_wrong"}, 2, "missing, wrong or revoked"),
        ({"REBUT_SERVER": "rebut.example.com"}, 2, "is not an address"),
        ({"REBUT_REPOSITORY": "../other"}, 2, "cannot name a repository"),
    ],
)
def test_bad_settings_are_named(team, monkeypatch, variables, status, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(rebut.RebutError, match=message) as raised:
        rebut.duel("plan.md")
    assert raised.value.exit_status == status


def test_a_token_is_stored_as_a_digest_and_ends_when_it_is_revoked(team, monkeypatch):
    made = command.rebut("token", "create", "lin", "--scope", "read", "--database", team.database, "--json")
    secret = made.json["token"]
    assert secret not in str(team.rows("SELECT * FROM rebut_tokens"))
    use(monkeypatch, team, secret, team.repository)
    assert rebut.debates() == []
    before = stored(team)
    with pytest.raises(rebut.InputError, match="lacks the scope 'submit'"):
        rebut.duel("plan.md")
    assert (
        post(team, "debates/x/events", opening(), secret)[0] == post(team, "objects", b"", secret)[0] == 403
    )
    assert stored(team) == before
    assert command.rebut("token", "revoke", "lin", "--database", team.database).status == 0
    with pytest.raises(rebut.InputError, match="revoked"):
        rebut.debates()


def test_a_token_reaches_nothing_of_another_repository(team, monkeypatch):
    id = rebut.join("plan.md", "Ann").id
    [(blob,), *_] = team.rows("SELECT id FROM rebut_objects WHERE repository = %s", team.repository)
    outsider = team.token("outsider", repositories=["other/*"])
    use(monkeypatch, team, outsider, team.repository)
    with pytest.raises(rebut.InputError, match="is not for the repository"):
        rebut.show(id)
    use(monkeypatch, team, outsider, "other/shop")
    with pytest.raises(rebut.InputError, match="There is no debate"):
        rebut.show(id)
    assert team.request("GET", f"/api/debates/{id}?repository=other/shop", outsider)[0] == 400
    assert team.request("POST", "/api/objects/sizes?repository=other/shop", outsider, {"ids": [blob]}) == (
        200,
        {},
    )
    assert team.repository not in team.request("GET", "/metrics", outsider)[1]
    assert team.repository in team.request("GET", "/metrics", team.full_token)[1]


@pytest.mark.parametrize("path", ["/metrics", "/api/slots?repository=a", "/api/debates/x?repository=a"])
def test_only_health_is_open_to_all(team, path):
    assert (team.request("GET", path)[0], team.request("GET", "/health")[1]["workers"]) == (401, 2)


def test_a_client_of_another_release_is_told_which_to_install(team, monkeypatch):
    monkeypatch.setattr("rebut.team.remote_server.RELEASE", "9.9.9")
    with pytest.raises(rebut.InputError, match=r"this is 9\.9\.9\. Install rebut=="):
        rebut.debates()


TURN = {"number": 1, "seat": "Ann", "phase": "duel", "round": 1, "turn": {}}


@pytest.mark.parametrize(
    ("request_body", "message"),
    [
        (opening(seat={"agent": "cmd:touch ran"}), "only the workers' slots"),
        (opening(seat={"agent": "house", "fallbacks": ["cmd:touch ran"]}), "only the workers' slots"),
        (opening(unconfined=True), "always use their sandbox"),
        (opening(record="/etc/profile"), "record must lie in"),
        (opening(record=".rp1/work/debates/../../../.git/hooks/pre-commit"), "record must lie in"),
        (opening(more=[("TurnAccepted", TURN)]), "may not add the event TurnAccepted"),
        (opening(more=[("Decided", {"decision": "accept", "reason": "Mine."})]), "may not add the event"),
        (opening(more=[("Unheard", {})]), "has no event"),
        (opening(text=5), "malformed"),
        (opening() | {"format": "pair"}, "runs only on your own machine"),
        (opening() | {"format": "os.path"}, "no format named"),
        (opening("verify", tree="0" * 40), "not uploaded whole"),
        (b"[" * 100_000, "not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_opening_that_no_rebut_would_send_stores_nothing(team, request_body, message):
    before = stored(team)
    status, answer = post(team, "debates/forged/events", request_body)
    assert (status in (400, 403), message in answer["error"]) == (True, True), answer
    assert stored(team) == before


def test_a_client_cannot_end_a_debate_or_reopen_one(team):
    assert post(team, "debates/mine/events", opening())[0] == 200
    ending = (
        "Closed",
        json.dumps({"outcome": "ACCEPTED_CONSENSUS", "reason": "I say so.", "exit_status": 0}),
    )
    post(team, "debates/mine/events", {"format": "duel", "after": 2, "events": [ending]})
    assert rebut.show("mine").outcome is None


def test_a_request_that_is_sent_again_is_stored_once(team):
    path = f"/api/debates/twice/events?repository={team.repository}"
    assert [
        team.request("POST", path, team.full_token, opening(), **{"Rebut-Retry": "1"})[0] for _ in "ab"
    ] == [200, 200]
    assert post(team, "debates/twice/events", opening())[0] == 409
    assert len(team.request("GET", path, team.full_token)[1]["events"]) == 2


@pytest.mark.parametrize("name", ["..", ".", "a/../../b", "/etc/passwd", ".GIT", ".rebut", ""])
def test_a_tree_whose_paths_leave_its_root_stores_nothing(team, name):
    before, blob = stored(team), git_object("blob", b"text")
    status, answer = post(team, "objects", transfer.pack([blob, tree_of(name, blob)]))
    assert (status, "must stay inside its root" in answer["error"], stored(team)) == (400, True, before)


def test_an_object_under_anothers_id_is_refused(team):
    forged = git_object("blob", b"good")._replace(data=b"evil")
    assert "does not hold what its id says" in post(team, "objects", transfer.pack([forged]))[1]["error"]


def test_a_tree_that_holds_a_secret_file_opens_no_debate(team):
    tree = tree_of(".env", blob := git_object("blob", b"KEY=1"))
    post(team, "objects", transfer.pack([blob, tree]))
    assert "secret file" in post(team, "debates/leak/events", opening("verify", tree=tree.id))[1]["error"]


def test_an_upload_past_the_limit_is_refused_before_it_is_read(team):
    head = (
        f"POST /api/objects?repository=a HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {team.full_token}\r\n"
        f"Content-Length: {transfer.MAX_UPLOAD_BYTES + 1}\r\n\r\n"
    )
    with socket.create_connection((team.address, team.port)) as link:
        link.sendall(head.encode())
        assert b" 413 " in link.recv(100)


def test_a_file_past_the_limit_is_named_before_anything_is_sent(team, project, monkeypatch):
    monkeypatch.setattr(transfer, "MAX_FILE_BYTES", 1_000_000)
    (project / "data.bin").write_bytes(bytes(1_000_001))
    before = stored(team)
    with pytest.raises(rebut.InputError, match=r"data\.bin is over 1 MB"):
        rebut.verify(None, ["shop.py"])
    assert stored(team) == before


@pytest.mark.parametrize(
    "origin",
    [
        "git@github.com:Acme/Shop.git",
        "https://user:password@github.com/acme/shop/",
        "ssh://git@example.com:2222/acme/shop.git",
    ],
)
def test_every_clone_gives_its_repository_the_same_name(project, monkeypatch, origin):
    git(project, "init", "--quiet")
    git(project, "remote", "add", "origin", origin)
    monkeypatch.setenv("REBUT_SERVER", "http://127.0.0.1:1")
    monkeypatch.setenv("REBUT_TOKEN", "any")
    assert Server.from_environment(project).repository == "acme/shop"
