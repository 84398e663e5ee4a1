"""Finding a pull request, and its commits."""

import json
import os
import time

import pytest
from support import reviews
from support.checkouts import commit, contents, git, repository, write
from support.github import NUMBER, Comment, Refused, add_remote

from rebut import InputError, RebutError
from rebut.github.client import locate
from rebut.github.pulls import open_threads, pull_request


@pytest.fixture
def colleague(github, tmp_path):
    """A repository that has none of the pull request's commits."""
    root = repository(tmp_path / "colleague", {"notes.txt": "mine\n"})
    add_remote(root, github)
    return write(root, {"notes.txt": "not committed\n"})


def outside_the_objects(root):
    return {path: content for path, content in contents(root).items() if not path.startswith(".git/objects")}


@pytest.mark.parametrize("reference", [NUMBER, f"#{NUMBER}", "{url}", "{url}/files#diff-1"])
def test_its_commits_become_readable_and_nothing_else_changes(github, colleague, reference):
    git(colleague, "config", "--add", "remote.origin.fetch", "+refs/pull/*/head:refs/remotes/origin/pr/*")
    before = outside_the_objects(colleague)
    pull = pull_request(colleague, str(reference).format(url=github.url))
    assert (pull.title, pull.body) == ("Simplify the total", "Totals stay as they are.")
    assert (pull.url, pull.head_branch, pull.base_branch) == (github.url, "simplify", "main")
    assert git(colleague, "show", f"{pull.head_commit}:shop.py") == reviews.BUGGY.strip()
    assert git(colleague, "show", f"{pull.base_commit}:shop.py") == reviews.CORRECT.strip()
    assert outside_the_objects(colleague) == before


def test_open_threads_are_the_unresolved_findings_that_this_token_wrote(github, project, monkeypatch):
    github.threads += [
        Comment(1, "<!-- rebut: finding aa -->\nResolved.", resolved=True),
        Comment(2, "<!-- rebut: finding bb -->\nA look-alike.", login="someone"),
        Comment(3, "<!-- rebut: closed cc -->\n<!-- rebut: finding cc -->"),
        Comment(4, "<!-- rebut: finding dd -->\nOpen."),
    ]
    pull = pull_request(project, NUMBER)
    assert open_threads(project, pull) == ("dd",)
    monkeypatch.delenv("GH_ENTERPRISE_TOKEN")
    assert open_threads(project, pull) == ()


def test_a_public_one_needs_no_token_and_a_private_one_says_how_to_give_it(github, project, monkeypatch):
    monkeypatch.delenv("GH_ENTERPRISE_TOKEN")
    with pytest.raises(InputError, match=r"If the repository is private.*GH_ENTERPRISE_TOKEN"):
        pull_request(project, NUMBER)
    github.is_private = False
    assert pull_request(project, NUMBER).number == NUMBER


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (8, "shows no pull request 8"),
        ("seven", "names no pull request"),
        ("0", "names no pull request"),
        ("http://{host}/other/thing/pull/7", "git remote add upstream"),
    ],
)
def test_an_unknown_one_is_refused(github, project, reference, message):
    with pytest.raises(InputError, match=message):
        pull_request(project, str(reference).format(host=github.host))


def test_a_project_with_no_remote_is_refused(project):
    with pytest.raises(InputError, match="has no remote on GitHub"):
        pull_request(repository(project, {"a.py": ""}), NUMBER)


def test_commits_that_cannot_be_fetched_are_an_error(github, colleague):
    git(colleague, "config", "--rename-section", f"url.{github.bare}", f"url.{colleague}/missing")
    with pytest.raises(RebutError, match=r"could not be fetched.*git fetch origin"):
        pull_request(colleague, NUMBER)


def test_a_server_gets_no_token_that_is_meant_for_another(github, project, monkeypatch):
    github.is_private = False
    monkeypatch.setenv("GITHUB_TOKEN", "admin")
    monkeypatch.delenv("GH_HOST")
    pull_request(project, NUMBER)
    monkeypatch.setenv("GITHUB_SERVER_URL", f"http://{github.host}")
    pull_request(project, NUMBER)
    assert github.tokens == ["", "admin"]


def test_the_login_of_gh_serves_where_no_variable_does(github, project, tmp_path, monkeypatch):
    script = f'#!/bin/sh\n[ "$*" = "auth token --hostname={github.host}" ] && echo workflow\n'
    (write(tmp_path / "bin", {"gh": script}) / "gh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.delenv("GH_ENTERPRISE_TOKEN")
    pull_request(project, NUMBER)
    assert github.tokens == ["workflow"]


def test_a_workflow_reads_its_own_pull_request_without_a_request(github, project, tmp_path, monkeypatch):
    (tmp_path / "event.json").write_text(json.dumps({"pull_request": github.pull() | {"body": None}}))
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event.json"))
    pull = pull_request(project, github.url)
    assert (pull.title, pull.body, github.tokens) == ("Simplify the total", "", [])


def test_a_short_rate_limit_is_waited_out_and_a_long_one_names_its_end(github, project):
    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 3000)}
    github.refusals["pulls/get"] = [Refused(429, "A secondary rate limit.", {"Retry-After": "0"})]
    assert pull_request(project, NUMBER).number == NUMBER
    github.refusals["pulls/get"] = [Refused(403, "API rate limit exceeded", spent)]
    with pytest.raises(RebutError, match=r"rate limit is reached. Try again at \d\d:\d\d") as raised:
        pull_request(project, NUMBER)
    assert raised.value.exit_status == 4


@pytest.mark.parametrize(
    ("remote", "rest", "graphql"),
    [
        ("git@github.com:acme/shop.js.git", "https://api.github.com", "https://api.github.com/graphql"),
        (
            "https://me:key@github.com/acme/shop.js/",
            "https://api.github.com",
            "https://api.github.com/graphql",
        ),
        (
            "ssh://git@ssh.github.com:443/acme/shop.js",
            "https://api.github.com",
            "https://api.github.com/graphql",
        ),
        ("https://acme.ghe.com/acme/shop.js", "https://api.acme.ghe.com", "https://api.acme.ghe.com/graphql"),
        ("http://git.example/acme/shop.js", "https://git.example/api/v3", "https://git.example/api/graphql"),
    ],
)
def test_the_api_is_found_from_the_remote_and_a_fork_defers_to_its_upstream(project, remote, rest, graphql):
    """Nothing is contacted."""
    commit(repository(project), {})
    git(project, "remote", "add", "origin", "https://git.example/me/fork.git")
    git(project, "remote", "add", "upstream", remote)
    address, _ = locate(project, 1)
    assert (address.slug, address.rest, address.graphql) == ("acme/shop.js", rest, graphql)
