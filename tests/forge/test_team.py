"""The Action against a team's server."""

import pytest
from forge import test_action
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
