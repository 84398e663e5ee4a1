"""No option that saves a document replaces a file of the user's."""

import json

import pytest
from support import reviews
from support.agents import reciting
from support.checkouts import contents, repository, write
from support.command import rebut as command


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["show", "--html", "plan.md"], "plan.md exists"),
        (["show", "--html", ""], "needs a file's name"),
        (["verify", "--sarif", "link"], "link exists"),
        (["verify", "--rdjson", "other.json"], "other.json exists"),
        (["verify", "--sarif", "new", "--rdjson", "./new"], "both write to"),
        (["verify", "--sarif", "-", "--json"], "both write to stdout"),
    ],
)
def test_a_bad_target_is_refused_before_any_work(project, plan, words, cause):
    write(project, {"other.json": '{"source": {"name": "eslint"}}'})
    (project / "link").symlink_to(plan)
    before, ran = contents(project), command(*words)
    assert (ran.status, contents(project)) == (2, before)
    assert cause in ran.out + ran.err


@pytest.mark.ci
def test_its_own_files_are_replaced_and_have_paths_from_the_repositorys_root(project, tmp_path):
    repository(project, {"app/shop.py": reviews.BUGGY})
    found = reviews.raises(reviews.finding(reviews.REPRODUCTION))
    agent = reciting(tmp_path, {"evaluate": found, "challenge": reviews.responds("agree")})
    verify = ["verify", "app/shop.py", "-C", "app", "--effort=quick", "--guard=false", "--agent", agent]
    sarif, rdjson, page = (tmp_path / name for name in ("a.sarif", "a.json", "a.html"))
    sarif.touch()
    for _ in range(2):
        assert command(*verify, "--sarif", sarif, "--rdjson", rdjson).status == 1
        piped = command(*verify, "--sarif", "-")
        id = piped.err.partition("task_id=")[2].split()[0]
        assert command("show", id, "-C", "app", "--html", page).status == 0
    (run,) = json.loads(sarif.read_text())["runs"]
    assert run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "app/shop.py"
    assert run["invocations"][0]["executionSuccessful"]
    assert piped.json["version"] == "2.1.0"
    assert command("show", id, "-C", "app", "--html", "-").out.startswith("<!doctype html>")
    assert not (project / "-").exists()
