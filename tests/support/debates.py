"""One whole debate of each format. Its agents answer from the brief alone, so any process can resume it."""

from support import duels, pairs, reviews
from support.agents import Scripted
from support.checkouts import repository, write

import rebut

FORMATS = ("duel", "verify", "pair", "roundtable")


def prepare(root):
    return repository(root, {"plan.md": duels.PLAN, "shop.py": reviews.BUGGY})


def answer(brief, workspace):
    match brief.phase, brief.seat, brief.round:
        case "duel", seat, round:
            return duels.turn(new_argument={"claim": f"{seat} {round}", "evidence": [duels.quote()]})
        case "scope", _, _:
            return reviews.FRAMING
        case "evaluate", seat, _:
            return reviews.raises(reviews.finding()) if seat == "con" else reviews.NOTHING
        case "challenge", seat, round:
            stance = "doubt" if seat == "pro" else "agree"
            return reviews.responds(stance, reviews.PROMISE, signoff=round == 2)
        case "synthesize", _, _:
            return reviews.rules("stands")
        case "generative", _, round:
            write(workspace.root, {f"step_{round}.py": f"STEP = {round}\n"})
            return pairs.DONE
        case "adversarial", _, round:
            return pairs.ACCEPT if round == 3 else pairs.REJECT
    return {"content": f"{brief.seat} has spoken in round {brief.round}."}


def begin(format, root, agent=None, **options):
    options |= {"root": root, "agents": [agent or Scripted(answer)]}
    match format:
        case "duel":
            return rebut.duel(root / "plan.md", **options)
        case "verify":
            return rebut.verify("Is a total ever wrong?", **{"effort": "thorough"} | options)
        case "pair":
            return rebut.pair("Take three steps.", **options)
    return rebut.roundtable("Tabs or spaces?", ["ann", "bob", "cy"], **options)


def resume(id, root, **options):
    return rebut.resume(id, root=root, agents=[Scripted(answer)], **options)


def said(result):
    """The turns, whichever seat of a round was first."""
    return sorted((t["phase"], t["round"], t["seat"], str(t["turn"])) for t in result.transcript)
