"""`rebut fix --loop`: fix, review the fixes, and fix what that finds."""

import pytest
from support import reviews
from support.checkouts import repository, write
from support.reviews import finding, quote, run

import rebut
from rebut.core.events import Usage

pytestmark = pytest.mark.ci


def rate(value):
    return f'"""The rate is zero."""\nRATE = {value}\n'


def lowering(value):
    """Its fix is one step in the right direction, and its run sees only this value."""
    return finding(
        run(f"from tax import RATE\nassert RATE != {value}, f'rate {{RATE}}'\n", f"rate {value}"),
        claim=f"The rate is {value}.",
        accused=quote(f"RATE = {value}", 2, "tax.py"),
        violates=quote("The rate is zero.", 1, "tax.py"),
        fix=[{"path": "tax.py", "old": f"= {value}", "new": f"= {value - 1}"}],
    )


@pytest.fixture
def looped(project):
    def evaluate(brief):
        value = int((project / "tax.py").read_text().split()[-1])
        return reviews.raises(lowering(value)) if value else reviews.NOTHING

    def loop(start, **options):
        write(repository(project, {"tax.py": rate(0) + "OLD = 0\n"}), {"tax.py": rate(start)})
        agent = reviews.by_phase(evaluate, reviews.to_all("agree"), usage=Usage(calls=1, cost=1))
        first = rebut.verify(base="HEAD", agents=[agent])
        return first, rebut.fix(loop=True, agents=[agent], **options)

    return loop


def test_a_fault_in_a_fix_is_fixed_too_and_one_undo_takes_it_all_back(project, looped):
    first, result = looped(2)
    rounds, code = result.details["loop"], project / "tax.py"
    assert (result.outcome, result.exit_status, code.read_text()) == ("SAFE", 0, rate(0))
    assert [rebut.show(round["review"]).outcome for round in rounds] == ["RISKY", "SAFE"]
    assert f"`rebut undo {rounds[-1]['fix']}` takes it all back" in result.conclusion

    assert (rebut.undo(first.id).files, code.read_text()) == (["tax.py"], rate(2))
    assert (rebut.undo(rounds[-1]["fix"], redo=True).files, code.read_text()) == (["tax.py"], rate(0))


def test_a_loop_stops_after_three_rounds_with_the_fault_that_is_left(project, looped):
    _, result = looped(5)
    assert (result.outcome, result.exit_status, len(result.details["loop"])) == ("RISKY", 1, 3)
    assert (project / "tax.py").read_text() == rate(2)


def test_a_loop_stops_once_its_budget_is_spent(project, looped):
    _, result = looped(5, max_cost=2)
    assert (result.exit_status, len(result.details["loop"])) == (1, 1)
    assert (project / "tax.py").read_text() == rate(4)
