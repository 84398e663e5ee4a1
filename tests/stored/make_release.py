"""Stores debates with whichever rebut runs this, and packs the project for the tests of later releases.

    python tests/stored/make_release.py /tmp/shop tests/stored/release-VERSION.tar.xz

An archive never changes once it is committed.
"""

import json
import sys
import tarfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import debates, duels, pairs, reviews
from support.agents import Scripted
from support.checkouts import repository, write

import rebut

REPRODUCTION = reviews.REPRODUCTION | {"command": "python3 -S -B try_it.py"}
CRASH = rebut.AgentError("It crashed.")


def until(phase, round):
    def answer(brief, workspace):
        return CRASH if (brief.phase, brief.round) == (phase, round) else debates.answer(brief, workspace)

    return [Scripted(answer)]


def store(root):
    repository(root, {"plan.md": duels.PLAN, "shop.py": reviews.BUGGY})
    write(root, {"notes.txt": "Not committed.\n"})
    yield "ended duel", debates.begin("duel", root)
    yield "half duel", rebut.duel(root / "plan.md", topic="Later", root=root, agents=until("duel", 2))
    yield "ended roundtable", debates.begin("roundtable", root)
    yield "half verify", rebut.verify("Is a total ever wrong?", root=root, agents=until("challenge", 1))
    yield "risky verify", debates.begin("verify", root)
    accusing = reviews.seats(con=[reviews.raises(reviews.finding(REPRODUCTION)), reviews.SIGN_OFF])
    risky = reviews.review(accusing, root=root)
    yield "waived verify", rebut.waive(risky.id, "F1", reason="Refunds are negative totals.", root=root)
    yield "ended pair", pairs.debate([pairs.writes({"ended.py": "A = 1\n"})], [pairs.ACCEPT], root=root)
    escalating = [pairs.writes({"escalated.py": "B = 1\n"})], [pairs.REJECT]
    yield "escalated pair", pairs.debate(*escalating, root=root, max_rounds=1)
    yield "half pair", rebut.pair("Take three steps.", root=root, agents=until("adversarial", 2))


def anonymous(entry):
    return None if "hooks" in entry.name else entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    root, archive = map(Path, sys.argv[1:])
    shown = {name: rebut.show(result.id, root=root) for name, result in store(root)}
    facts = {name: result.to_json(transcript=True) for name, result in shown.items()}
    (root / ".rebut/shown.json").write_text(json.dumps(facts, indent=1))
    with tarfile.open(archive, "w:xz") as packed:
        packed.add(root, ".", filter=anonymous)
