"""A three-round debate whose process is killed at every step, and in the middle of every turn."""

import multiprocessing
import os
import re
import signal
from contextlib import chdir

import pytest
from support import pairs
from support.agents import Scripted
from support.pairs import BUILD, FIX, REJECT, TASK, provided, writes

import rebut
from rebut import diffs

TURNS = {
    "generative": [BUILD, FIX, writes({"notes.md": "Totals are clamped.\n"})],
    "adversarial": [REJECT, provided("Write it down."), provided(met=[1])],
}


class Killer(rebut.Watcher):
    """Kills its process at each point that no earlier process has reached."""

    def __init__(self, marks):
        self.marks = marks

    def update(self, debate):
        self.reach(
            f"after {len(debate.turns)} turns, {debate.engine_task.stage if debate.engine_task else 'idle'}"
        )

    def reach(self, point):
        if not (self.marks / point).exists():
            (self.marks / point).touch()
            os.kill(os.getpid(), signal.SIGKILL)


def agents(killer=None):
    def answer(brief, workspace):
        turn = TURNS[brief.seat][brief.round - 1]
        turn = turn(brief, workspace) if callable(turn) else turn
        if killer:
            killer.reach(f"in {brief.seat} {brief.round}")
            with (killer.marks / "answered").open("a") as answered:
                print(brief.seat, brief.round, file=answered)
        return turn

    return [Scripted(answer), Scripted(answer)]


def live(killer):
    if found := rebut.debates():
        rebut.resume(found[0].id, agents=agents(killer), watcher=killer)
    else:
        rebut.pair(TASK, guards=["test -s shop.py"], agents=agents(killer), watcher=killer)


def story(result):
    text = re.sub(r"(Started|Record): .*", "", result.text).replace(result.id, "ID")
    return text, diffs(result.id)


@pytest.mark.ci
def test_it_resumes_at_the_missing_turn_and_ends_with_the_same_transcript(shop, tmp_path):
    with chdir(pairs.shop(tmp_path / "undisturbed")):
        expected = story(rebut.pair(TASK, guards=["test -s shop.py"], agents=agents()))

    (marks := tmp_path / "marks").mkdir()
    statuses = []
    while "complete" not in statuses:
        life = multiprocessing.get_context("fork").Process(target=live, args=[Killer(marks)])
        life.start()
        life.join()
        assert life.exitcode == -signal.SIGKILL
        [listed] = rebut.debates()
        statuses.append(listed.status)

    assert len(statuses) > 20
    assert set(statuses[:-1]) == {"interrupted"}
    assert (marks / "answered").read_text() == "".join(f"{seat} {n}\n" for n in (1, 2, 3) for seat in TURNS)
    assert story(rebut.show(listed.id)) == expected
