"""What blocks, and what it costs to check and to report a turn's fixes."""

import json

import pytest
from support import command, pairs
from support.agents import Scripted, reciting
from support.checkouts import commit, write
from support.reviews import (
    BUGGY,
    CLAMP,
    CORRECT,
    PYTHON,
    REPRODUCTION,
    by_phase,
    finding,
    found,
    quote,
    raises,
    review,
    run,
    to_all,
)

import rebut
from rebut.sandbox.workspace import Workspace

pytestmark = pytest.mark.ci

PROOF = raises(finding(REPRODUCTION, fix=CLAMP))
CLAIM = (
    "rate_{0}() returns the negative of its rate, so each invoice that uses it charges the customer "
    "less than nothing, although the docstring promises a positive rate."
)
WHO = "Any shop that sends an invoice with the default rates, at the end of its first month."
GUARD = f"{PYTHON} -c 'import rates; assert rates.KEPT'"


def rates(shop, count):
    """Writes a file with so many bugs, and gives a finding with a fix for each."""
    numbers = range(1, count + 1)
    source = "".join(f'def rate_{n}():\n    """It is {n}."""\n    return -{n}.0\n' for n in numbers)
    write(shop, {"rates.py": source + "KEPT = True\n"})
    return [
        finding(
            run(f"from rates import rate_{n} as f\nassert f() == {n}, f'is {{f()}}'\n", f"is -{n}.0"),
            claim=CLAIM.format(n),
            accused=quote(f"return -{n}.0", 3 * n, "rates.py"),
            violates=quote(f"It is {n}.", 3 * n - 1, "rates.py"),
            fix=[{"path": "rates.py", "old": f"return -{n}.0", "new": f"return {n}.0"}],
        )
        for n in numbers
    ]


@pytest.fixture
def commands(monkeypatch):
    """All that this process has run in the sandbox."""
    ran, real = [], Workspace.run

    def spy(self, command, *more, **options):
        ran.append(command)
        return real(self, command, *more, **options)

    monkeypatch.setattr(Workspace, "run", spy)
    return ran


def guard_runs(commands):
    return sum("rates.KEPT" in ran for ran in commands)


def fixes(result):
    return [fix["result"] for [fix] in found(result, "fix")]


def test_ten_findings_with_fixes_cost_one_more_run_of_the_guards_and_one_screen(shop, commands):
    agent = by_phase(raises(*rates(shop, 10)), to_all("agree", who=WHO, severity="major"))
    rebut.verify(base="main", agents=[by_phase()], guards=[GUARD])
    clean = guard_runs(commands)
    result = rebut.verify(base="main", agents=[agent], guards=[GUARD], again=True)
    assert (fixes(result), guard_runs(commands) - clean) == (["verified"] * 10, clean + 1)
    assert len(result.conclusion.split()) <= 400


def test_a_fix_that_breaks_a_guard_is_found_among_good_ones(shop):
    claims = rates(shop, 3)
    claims[1]["fix"].append({"path": "rates.py", "old": "KEPT = True", "new": "KEPT = False"})
    result = rebut.verify(base="main", agents=[by_phase(raises(*claims))], guards=[GUARD])
    by_id = dict(zip(found(result, "id"), fixes(result), strict=True))
    assert by_id == {("F1",): "verified", ("F2",): "breaks_guards", ("F3",): "verified"}


def test_one_flaky_run_of_a_guard_does_not_brand_a_fix(shop, monkeypatch):
    real, flakes = Workspace.run, ["false"]

    def flaky(self, command, *more, **options):
        has_fix = "rates.KEPT" in command and "return 1.0" in str(options.get("files"))
        return real(self, flakes.pop() if has_fix and flakes else command, *more, **options)

    monkeypatch.setattr(Workspace, "run", flaky)
    result = rebut.verify(base="main", agents=[by_phase(raises(*rates(shop, 1)))], guards=[GUARD])
    assert (fixes(result), flakes) == (["verified"], [])


def test_say_runs_nothing_again_after_a_dry_run(commands):
    id = review(["open"], effort="quick", detach=True).id
    try:
        assert command.rebut("say", id, "--as", "con", "--dry-run", stdin=json.dumps(PROOF)).status == 0
        commands.clear()
        assert rebut.say(id, "con", PROOF).accepted
    finally:
        stopped = rebut.cancel(id)
    assert (commands, fixes(stopped)) == ([], ["verified"])


def test_a_fix_that_the_maintainer_faults_is_left_to_a_pair(shop):
    result = review([by_phase(PROOF, to_all("agree", bad_fix="It hides refunds."))], effort="quick")
    assert found(result, "bad_fix") == [("It hides refunds.",)]
    builder = Scripted(pairs.DONE)
    assert rebut.fix(agents=[builder, Scripted(pairs.REJECT)], max_rounds=1).exit_status != 0
    assert ((shop / "shop.py").read_text(), len(builder.briefs)) == (BUGGY, 1)


def test_a_note_stays_in_the_ledger_and_blocks_a_team_that_asks_for_it(shop):
    commit(shop, {"shop.py": CORRECT})
    write(shop, {"shop.py": BUGGY})
    first = rebut.verify(agents=[by_phase(PROOF, to_all("agree", severity="minor", who=WHO))])
    assert (first.outcome, rebut.recheck().exit_status, rebut.status().exit_status) == ("SAFE", 0, 0)
    agent = reciting(shop.parent, {"evaluate": {}, "challenge": {}})
    strict = command.rebut("verify", "--fail-on", "minor", "--json", "--agent", agent)
    assert (strict.status, [(one["blocks"], one["who"]) for one in strict.json["findings"]]) == (
        1,
        [(True, WHO)],
    )
    commit(shop, {"shop.py": CORRECT, "rebut.toml": 'fail_on = "minor"\n'})
    write(shop, {"shop.py": BUGGY})
    outcomes = [rebut.verify(agents=[by_phase()], fail_on=flag).outcome for flag in (None, "major")]
    assert (outcomes, rebut.status().exit_status) == (["RISKY", "SAFE"], 1)
