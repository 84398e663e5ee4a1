"""The Action against a team's server."""

import pytest
from forge import test_action
from support import reviews
from support.github import NUMBER
from support.team import Team, proves_the_bug

import rebut

job = test_action.job


@pytest.mark.slow
def test_a_job_with_no_agent_is_judged_by_the_workers_and_the_next_remembers_it(
    job, postgres, tmp_path, monkeypatch
):
    with Team(postgres.new_database(), tmp_path / "team") as team:
        team.answer = proves_the_bug
        team.start_worker()
        team.start_server()
        monkeypatch.setenv("REBUT_SERVER", team.url)
        monkeypatch.setenv("REBUT_TOKEN", team.token("ci", ["submit"]))
        first, second = job(agents="", effort="standard"), job(agents="", effort="standard")
        assert (first.status, second.status, second.outputs["verdict"]) == (1, 1, "RISKY"), first.log
        assert f"{team.url}/r/" in first.summary
        remembered = rebut.show(second.outputs["id"], root=tmp_path / "workspace")
        assert (remembered.details["follows"], remembered.details["findings"][0]["since"]) == (
            first.outputs["id"],
            "open",
        )


@pytest.mark.parametrize(("source", "follows"), [("acme/shop", True), ("someone/shop", False)])
def test_a_forks_branch_is_not_taken_for_the_repositorys_own_of_that_name(
    github, monkeypatch, source, follows
):
    own = reviews.review(paths=(), pr=NUMBER)
    pull = github.pull()
    pull["head"]["repo"], pull["base"]["repo"] = {"full_name": source}, {"full_name": "acme/shop"}
    monkeypatch.setattr(github, "pull", lambda: pull)
    assert (reviews.review(paths=(), pr=NUMBER).details["follows"] == own.id) == follows
