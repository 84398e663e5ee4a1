"""A team's page in a real browser: its login, its forms, and another site that forges them."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect
from support import debates, reviews
from support.pages import aside
from support.team import Team, use

import rebut

pytestmark = pytest.mark.slow


def deadlocked(brief):
    if brief.phase == "evaluate":
        return reviews.raises(reviews.finding()) if brief.seat == "con" else reviews.NOTHING
    if "Refunds are negative" in brief.prompt:
        return reviews.responds("withdraw" if brief.seat == "con" else "refute", reviews.PROMISE)
    if brief.phase == "challenge":
        return reviews.responds("agree" if brief.seat == "con" else "refute", reviews.PROMISE)
    return reviews.rules("undecided")


@pytest.fixture(scope="module")
def running_team(postgres, tmp_path_factory):
    with Team(postgres.new_database(), tmp_path_factory.mktemp("team")) as team:
        team.start_worker()
        team.start_server()
        team.answer, team.full_token = deadlocked, team.token("ada")
        yield team
        assert "Traceback" not in team.output()


@pytest.fixture
def team(running_team, project, tmp_path, monkeypatch):
    """With a verify that waits for a person, at `card`."""
    team, repository = running_team, f"acme/{tmp_path.name.lower()}"
    use(monkeypatch, team, team.full_token, repository)
    result = aside(rebut.verify, None, ["shop.py"], root=debates.prepare(project))
    assert result.outcome == "NEEDS_HUMAN", result.text
    team.id, team.repository = result.id, repository
    team.card = f"{team.url}/r/{repository.replace('/', '~')}/?task_id={result.id}"
    return team


def log_in(tab, address, token):
    tab.goto(address)
    tab.get_by_label("Token").fill(token)
    tab.get_by_role("button", name="Log in").click()


def act(tab, form, button, reason):
    tab.locator(f"#act-{form} [name=reason]").fill(reason)
    tab.locator(f"#act-{form}").get_by_role("button", name=button).click()


def test_a_person_logs_in_decides_and_is_named(team, tab):
    log_in(tab, team.card, "rebut_wrong")
    expect(tab.get_by_role("alert")).to_contain_text("wrong or revoked")
    assert "shop.py" not in tab.content()
    log_in(tab, team.url, team.token("grace", ["decide"], [team.repository]))
    expect(tab.get_by_role("row")).to_have_count(2)
    tab.get_by_role("link", name=team.repository).click()
    tab.locator("#waiting a").click()
    act(tab, "verdict", "Reject", "A total <b>must not</b> be negative.")
    expect(tab.locator("main")).to_contain_text("grace")
    expect(tab.locator("#act-verdict")).to_have_count(0)
    result = rebut.show(team.id)
    assert (result.outcome, result.details["signed"][-1]["by"]) == ("RISKY", "grace")

    tab.get_by_role("button", name="Log out").click()
    tab.goto(team.card)
    expect(tab.get_by_label("Token")).to_be_visible()


@pytest.mark.parametrize(("button", "standing"), [("Waive", "waived"), ("Dispute", "dismissed")])
def test_a_person_answers_a_finding(team, tab, button, standing):
    log_in(tab, team.card, team.full_token)
    act(tab, "F1", button, "Refunds are negative totals.")
    expect(tab).to_have_title(re.compile("SAFE"))
    result = rebut.show(team.id)
    assert (reviews.standings(result), result.details["signed"][-1]["by"]) == ({"F1": standing}, "ada")


def test_a_reader_gets_no_form_no_other_repository_and_nothing_once_revoked(team, tab):
    log_in(tab, team.card, team.token("reader", ["read"], [team.repository]))
    expect(tab.locator("main")).to_contain_text("shop.py")
    expect(tab.locator("main form")).to_have_count(0)
    form = {
        "proof": tab.locator("[name=proof]").input_value(),
        "debate": team.id,
        "action": "accept",
        "reason": "So.",
    }
    sent = tab.request.post(team.card.partition("?")[0] + "act", form=form, headers={"Origin": team.url})
    assert (sent.status, "lacks the scope" in sent.text()) == (403, True)
    assert tab.request.get(f"{team.url}/r/acme~other/").status == 404
    team.rows("UPDATE rebut_tokens SET revoked = now() WHERE name = 'reader'")
    expect(tab.locator("#connection")).to_be_visible()
    tab.reload()
    expect(tab.get_by_label("Token")).to_be_visible()


def test_another_site_cannot_decide_or_lead_a_login_away(team, tab):
    log_in(tab, f"{team.url}/login?next=//127.0.0.1:1/", team.full_token)
    assert tab.url == f"{team.url}/"
    proof, target = tab.locator("[name=proof]").input_value(), team.card.partition("?")[0] + "act"
    fields = {"debate": team.id, "action": "accept", "reason": "Forged."}

    class Forgery(BaseHTTPRequestHandler):
        def do_GET(self):
            inputs = "".join(
                f'<input name="{k}" value="{v}">' for k, v in (fields | {"proof": proof}).items()
            )
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(
                f'<form method="post" action="{target}">{inputs}<button>Win</button></form>'.encode()
            )

    with ThreadingHTTPServer(("127.0.0.1", 0), Forgery) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        # From another port the browser does send the cookie; from another host it does not.
        for host in ("127.0.0.1", "localhost"):
            tab.goto(f"http://{host}:{other.server_port}/")
            tab.get_by_role("button").click()
            expect(tab.get_by_role("alert")).to_contain_text("did not come from rebut's own page")
        other.shutdown()
    assert tab.request.post(target, form=fields, headers={"Origin": team.url}).status == 403
    assert rebut.show(team.id).outcome == "NEEDS_HUMAN"
