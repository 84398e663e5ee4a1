import pytest
from support import github_api, reviews
from support.checkouts import commit, git, repository
from support.github import push, serving


@pytest.fixture
def github(project, tmp_path, monkeypatch):
    """The project is on the branch of a pull request, which brings a bug into shop.py."""
    if not (github_api.REST.exists() and github_api.GRAPHQL.exists()):
        pytest.skip("GitHub's API description is missing; .ci/run downloads it")
    repository(project, {"shop.py": reviews.CORRECT})
    git(project, "switch", "--quiet", "--create", "simplify")
    commit(project, {"shop.py": reviews.BUGGY})
    with serving(project, tmp_path / "shop.git") as github:
        push(project)
        monkeypatch.setenv("GH_HOST", github.host)
        monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "admin")
        yield github
