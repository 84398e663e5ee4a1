"""Stores debates with whichever rebut runs this, and packs the project for the tests of later releases.

    python tests/stored/make_release.py /tmp/shop tests/stored/release-VERSION.tar.xz

With `--pair`, the project holds only a pair with a proven finding. An archive never changes once it is
committed.
"""

import argparse
import json
import sys
import tarfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import debates, duels, pairs, reviews
from support.agents import Scripted
from support.checkouts import commit, git, repository, write

import rebut

# A stored command must run on any machine.
PORTABLE = {"command": "python3 -S -B try_it.py"}
REPRODUCTION = reviews.REPRODUCTION | PORTABLE
CRASH = rebut.AgentError("It crashed.")


def rate(value):
    return f'"""The rate is a fifth."""\nRATE = {value}\n'


def wrong_rate(module, *, with_fix):
    path = f"{module}.py"
    found = reviews.finding(
        reviews.run(f"from {module} import RATE\nassert RATE == 0.2, f'rate {{RATE}}'\n", "rate 2")
        | PORTABLE,
        claim="The rate is too high.",
        accused=reviews.quote("RATE = 2", 2, path),
        violates=reviews.quote("The rate is a fifth.", 1, path),
    )
    return found | ({"fix": [{"path": path, "old": "RATE = 2", "new": "RATE = 0.2"}]} if with_fix else {})


def until(phase, round):
    def answer(brief, workspace):
        return CRASH if (brief.phase, brief.round) == (phase, round) else debates.answer(brief, workspace)

    return [Scripted(answer)]


def proven_pair(root, *, with_fix):
    rejects = pairs.says("REJECT", wrong_rate("fee", with_fix=with_fix))
    return pairs.debate([pairs.writes({"fee.py": rate(2)})], [rejects], root=root, max_rounds=1)


def open_verify(root, path, *turns):
    id = rebut.verify(paths=[root / path], agents=["open"], root=root, detach=True).id
    for seat, turn in turns:
        if rebut.wait(id, seat, root=root, timeout=5).status == "your_turn":
            assert rebut.say(id, seat, turn, root=root).accepted
    return rebut.cancel(id, root=root)


def branch_reviews(root):
    git(root, "switch", "--quiet", "--create", "work")
    commit(root, {"tax.py": rate(2)})
    accusing = reviews.by_phase(reviews.raises(wrong_rate("tax", with_fix=True)))
    first = rebut.verify(base="main", root=root, agents=[accusing])
    yield "branch verify", first
    yield "recheck", rebut.recheck(first.id, root=root)
    commit(root, {"CHANGES.md": "A new rate.\n"})
    second = rebut.verify(base="main", root=root, agents=[reviews.by_phase()])
    yield "following verify", second
    fixed = rebut.fix(second.id, root=root)
    yield "fix", fixed
    yield "recheck of the fix", rebut.show(fixed.details["recheck"]["id"], root=root)


def everything(root):
    repository(root, {"plan.md": duels.PLAN, "shop.py": reviews.BUGGY, "tax.py": rate(0.2)})
    yield from branch_reviews(root)
    write(root, {"notes.txt": "Not committed.\n"})
    yield "ended duel", debates.begin("duel", root)
    yield "half duel", rebut.duel(root / "plan.md", topic="Later", root=root, agents=until("duel", 2))
    yield "ended roundtable", debates.begin("roundtable", root)
    yield "half verify", rebut.verify("Is a total ever wrong?", root=root, agents=until("challenge", 1))
    yield "risky verify", debates.begin("verify", root, effort=None, rounds=2)
    yield "unbegun open verify", open_verify(root, "plan.md")
    framing = {"question": "Is the rate right?"}
    yield "half open verify", open_verify(root, "tax.py", ("explorer", framing), ("con", reviews.NOTHING))
    accusing = reviews.seats(con=[reviews.raises(reviews.finding(REPRODUCTION)), reviews.SIGN_OFF])
    risky = reviews.review(accusing, paths=[root / "shop.py"], root=root)
    yield "waived verify", rebut.waive(risky.id, "F1", reason="Refunds are negative totals.", root=root)
    yield "proven pair", proven_pair(root, with_fix=True)
    yield "ended pair", pairs.debate([pairs.writes({"ended.py": "A = 1\n"})], [pairs.ACCEPT], root=root)
    escalating = [pairs.writes({"escalated.py": "B = 1\n"})], [pairs.REJECT]
    yield "escalated pair", pairs.debate(*escalating, root=root, max_rounds=1)
    yield "half pair", rebut.pair("Take three steps.", root=root, agents=until("adversarial", 2))


def only_a_pair(root):
    write(pairs.shop(root), {"notes.txt": "Not committed.\n"})
    yield "proven pair", proven_pair(root, with_fix=False)


def anonymous(entry):
    return None if "hooks" in entry.name else entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("root", type=Path)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--pair", dest="store", action="store_const", const=only_a_pair, default=everything)
    asked = parser.parse_args()
    ids = {name: result.id for name, result in asked.store(asked.root)}
    facts = {name: rebut.show(id, root=asked.root).to_json(transcript=True) for name, id in ids.items()}
    (asked.root / ".rebut/shown.json").write_text(json.dumps(facts, indent=1))
    with tarfile.open(asked.archive, "w:xz") as packed:
        packed.add(asked.root, ".", filter=anonymous)
