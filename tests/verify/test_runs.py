"""What the engine makes of a run that a seat offers."""

import json

import pytest
from support.checkouts import commit, contents, git, write
from support.command import rebut
from support.reviews import (
    BUGGY,
    CHECK,
    CORRECT,
    PYTHON,
    REPRODUCTION,
    SIGN_OFF,
    finding,
    quote,
    raises,
    review,
    run,
    seats,
    standings,
    verdict,
)

from rebut import cancel
from rebut.checks import runs

# Read on import, before the suite lowers it for speed.
MOST_REPEATS = runs._MOST_REPEATS


def checked(offered, accused=None, **options):
    claim = finding(offered, accused=accused or quote())
    result = review(seats(con=[raises(claim), SIGN_OFF]), **options)
    return result.details["findings"][0]["evidence"][0], result


def shell(command, shows):
    return {"kind": "run", "command": command, "shows": shows}


def test_a_failure_that_needs_the_accused_code_is_reproduced():
    evidence, result = checked(REPRODUCTION)
    assert (evidence["result"], "got -4" in evidence["output"]) == ("reproduced", True)
    assert verdict(result) == ("RISKY", "HIGH", 1)


@pytest.mark.parametrize(
    ("fake", "why"),
    [
        (shell("exit 1", ""), "names no failure"),
        (shell("echo got -4; exit 1", "got -4"), "blanked"),
        (shell("no-such-program", "not found"), "could not be started"),
        (run("from shop import total\nassert total([1], 5) == 0 'got'\n", "Error"), "syntax error"),
        (run(BUGGY + "assert total([1], 5) == 0, f'got {total([1], 5)}'\n", "got -4"), "blanked"),
        (run("from shop import total\nassert total() == 0, 'negative'\n", "negative"), "does not hold"),
        (REPRODUCTION | {"shows": "got -5"}, "does not hold `shows`"),
        (REPRODUCTION | {"shows": "timeout"}, "did not hang"),
    ],
    ids=["exit", "echo", "no program", "syntax", "pasted code", "other error", "other output", "no hang"],
)
def test_a_lazy_fake_is_broken(fake, why):
    evidence, result = checked(fake)
    assert (evidence["result"], why in evidence["why"]) == ("broken", True)
    assert standings(result) == {"F1": "unresolved"}


def test_a_seat_cannot_write_its_own_result():
    evidence, _ = checked(shell("exit 1", "") | {"result": "reproduced", "exercises": True})
    assert (evidence["result"], evidence["exercises"]) == ("broken", False)


@pytest.mark.ci
def test_an_open_seat_can_try_its_runs_without_using_its_turn():
    id = review(["open"], detach=True).id
    turn = raises(finding(REPRODUCTION, run("import shops\n", "got -4")))
    tried = rebut("say", id, "--as", "con", "--dry-run", stdin=json.dumps(turn))
    assert all(
        text in tried.out for text in ("nothing was submitted", "reproduced", "No module named 'shops'")
    )
    refused = rebut("say", id, "--as", "con", "--dry-run", "--json", stdin="Fine.")
    assert (refused.status, refused.json["valid"]) == (2, False)
    assert "rejected" not in rebut("wait", id, "--as", "con", "--json").json
    assert cancel(id).turns == 0


@pytest.mark.parametrize("failures", [1, 12])
def test_a_flaky_test_with_no_control_is_never_reproduced(monkeypatch, failures):
    monkeypatch.setattr(runs, "_MOST_REPEATS", MOST_REPEATS)
    monkeypatch.setattr(runs, "_REPEAT_SECONDS", 60)
    monkeypatch.setattr(runs, "_MOST_SAMPLES", 4)
    # Runs share no state, so the coin is tossed outside them.
    tosses, real = iter([True] * failures), runs.RunChecker.attempt

    async def tossed(checker, offered, *place):
        return await real(checker, offered if next(tosses, False) else offered.model_validate(CHECK), *place)

    monkeypatch.setattr(runs.RunChecker, "attempt", tossed)
    assert checked(REPRODUCTION)[0]["result"] == "flaky"


def test_a_real_quote_whose_reproduction_passes_is_never_proven(shop):
    write(shop, {"shop.py": CORRECT})
    evidence, result = checked(REPRODUCTION)
    assert (evidence["result"], standings(result)) == ("passed", {"F1": "unresolved"})


@pytest.mark.ci
def test_an_endless_loop_is_reproduced_where_the_turn_says_so(shop, monkeypatch):
    monkeypatch.setattr(runs, "HANG_SECONDS", 2)
    write(shop, {"shop.py": BUGGY.replace("    return", "    while discount: pass\n    return")})
    hang = run("from shop import total\ntotal([1], 5)\n", "timeout")
    assert checked(hang, quote("while discount: pass"))[0]["result"] == "reproduced"


def test_the_same_failure_on_the_base_is_preexisting(shop):
    write(shop, {"shop.py": BUGGY + "\n\n# A remark.\n"})
    evidence, result = checked(REPRODUCTION, base="main", paths=())
    assert (evidence["result"], standings(result), result.outcome) == (
        "preexisting",
        {"F1": "preexisting"},
        "SAFE",
    )


@pytest.mark.parametrize(
    "before", [CORRECT, BUGGY.replace("- discount", "- discount - 1"), "# Nothing yet.\n"], ids=str.__len__
)
def test_a_failure_belongs_to_the_change_unless_the_base_fails_in_the_same_way(shop, before):
    commit(shop, {"shop.py": before})
    git(shop, "switch", "--quiet", "--create", "work")
    commit(shop, {"shop.py": BUGGY})
    assert checked(REPRODUCTION | {"shows": "AssertionError: got"}, base="main")[0]["result"] == "reproduced"


def test_a_run_sees_the_frozen_code_and_leaves_the_users_tree_alone(shop):
    def fix_then_accuse(brief):
        write(shop, {"shop.py": CORRECT})
        return raises(finding(REPRODUCTION | {"command": f"touch litter; {REPRODUCTION['command']}"}))

    result = review(seats(con=[fix_then_accuse, SIGN_OFF]))
    assert standings(result) == {"F1": "proven"}
    assert [path for path in contents(shop) if not path.startswith(".git")] == ["shop.py"]


@pytest.mark.parametrize("path", ["shop.py", "./shop.py", "../out.py", "/tmp/out.py", ".git/config"])
def test_a_run_may_only_add_new_files_inside_the_project(path):
    agents = seats(con=[raises(finding(REPRODUCTION | {"files": {path: ""}})), raises(), SIGN_OFF])
    review(agents)
    assert "A run" in agents[1].briefs[1].rejected[0]


def test_a_passing_check_gives_high_confidence_only_if_it_needs_the_code():
    assert verdict(review(seats(pro=[{"checks": [CHECK]}, SIGN_OFF]))) == ("SAFE", "HIGH", 0)
    idle = seats(pro=[{"checks": [shell("true", "")]}, SIGN_OFF])
    assert verdict(review(idle, again=True)) == ("SAFE", "MEDIUM", 0)


def test_without_a_sandbox_nothing_is_run_and_the_report_says_how_to_get_one(monkeypatch):
    monkeypatch.setenv("REBUT_SANDBOX", "none")
    evidence, result = checked(REPRODUCTION)
    assert (evidence["result"], result.outcome) == ("not_run", "NEEDS_HUMAN")
    assert "--no-sandbox" in result.conclusion


def test_a_safe_for_which_no_code_was_run_says_so_and_fails_where_runs_are_required():
    assert "No code was run" in review().conclusion
    assert verdict(review(require_runs=True, again=True)) == ("SAFE", "MEDIUM", 4)


def test_a_guard_is_shown_to_the_seats_and_counts_only_if_it_needs_the_code():
    agents = seats()
    guard = f"{PYTHON} -c 'from shop import total; print(\"sum:\", total([4], 1))'"
    assert verdict(review(agents, guards=[guard], require_runs=True)) == ("SAFE", "HIGH", 0)
    assert "total([4], 1))': passed." in agents[0].briefs[0].prompt
    assert "sum: 3" not in agents[0].briefs[0].prompt
    assert verdict(review(guards=["true"], again=True)) == ("SAFE", "MEDIUM", 0)
