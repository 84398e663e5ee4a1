"""A team's database as release 0.2.0 left it, before there was a ledger."""

import pytest
from stored.test_released_team import SHOWN, team  # noqa: F401
from support import reviews
from support.checkouts import commit, git

import rebut


@pytest.mark.ci
def test_a_released_proof_and_its_waiver_apply_to_a_clone_that_never_saw_them(team, project):  # noqa: F811
    [then] = SHOWN["waived verify"]["findings"]
    team.start_worker()
    team.answer = lambda brief: reviews.NOTHING
    git(project, "switch", "--quiet", "--create", "elsewhere")
    commit(project, {"shop.py": reviews.BUGGY + "# Later.\n"})
    result = rebut.verify(None, ["shop.py"])
    assert (then["fingerprint"], "waived") in reviews.found(result, "fingerprint", "standing")
    assert team.rows("SELECT name FROM rebut_ledger")
