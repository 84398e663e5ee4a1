"""Many processes at once."""

from support import debates
from support.agents import Scripted
from support.duels import always, turn

import rebut


def all_at_once(forks, count, work):
    start, results = forks.Barrier(count), forks.Queue()

    def one(number):
        start.wait()
        try:
            results.put(work(number))
        except Exception as error:
            results.put(repr(error))

    for number in range(count):
        forks.Process(target=one, args=(number,)).start()
    return [results.get(timeout=900) for _ in range(count)]


def test_of_those_who_race_to_submit_a_turn_one_wins_and_the_rest_are_told_why(plan, forks, size):
    id, _ = (rebut.join(plan, name).id for name in ("Ann", "Bob"))

    def submit(number):
        return rebut.say(id, "Ann", turn(position=f"I am number {number}.")).to_json()

    answers = all_at_once(forks, size(8, 32), submit)
    too_late = {"accepted": False, "rejected": ["It is not Ann's turn. The debate is waiting for Bob."]}
    assert [answer for answer in answers if answer != too_late] == [{"accepted": True}]
    assert rebut.show(id).turns == 1


def test_many_debates_run_at_once_in_one_project(project, forks, size):
    debates.prepare(project)
    debates.begin("verify", project)

    def debate(number):
        if format := ("", "roundtable", "verify")[number % 3]:
            result = debates.begin(format, project)
        else:
            result = rebut.duel("plan.md", topic=f"Topic {number}", agents=[Scripted(always())])
        return result.turns if result.outcome else result.reason

    count = size(9, 200)
    assert sorted(all_at_once(forks, count, debate), key=str) == sorted(
        ((6, 6, 12)[number % 3] for number in range(count)), key=str
    )
    listed = rebut.debates()
    assert {debate.status for debate in listed} == {"complete"}
    assert len({debate.record for debate in listed}) == count + 1
