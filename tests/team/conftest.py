import pytest
from support import debates
from support.team import Team, use, usual_answer


@pytest.fixture(scope="session")
def running_team(postgres, tmp_path_factory):
    """A server and two workers, shared by the tests that leave them alive."""
    with Team(postgres.new_database(), tmp_path_factory.mktemp("team")) as team:
        team.start_worker(wait=False)
        team.start_worker()
        team.start_server()
        team.full_token = team.token("ada")
        yield team
        assert "Traceback" not in team.output()


@pytest.fixture
def team(running_team, project, tmp_path, monkeypatch):
    """The working directory is a repository that the team has not seen, and this process is its client."""
    debates.prepare(project)
    running_team.answer, running_team.calls = usual_answer, []
    running_team.repository = f"acme/{tmp_path.name.lower()}"
    use(monkeypatch, running_team, running_team.full_token, running_team.repository)
    return running_team


@pytest.fixture
def own_team(postgres, project, tmp_path, monkeypatch):
    """As `team`, with no process started yet."""
    debates.prepare(project)
    with Team(postgres.new_database(), tmp_path / "team") as team:
        team.full_token = team.token("ada")
        use(monkeypatch, team, team.full_token, "acme/shop")
        yield team
        assert "Traceback" not in team.output()
