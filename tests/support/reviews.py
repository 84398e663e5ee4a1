"""A small project with one bug, and valid turns about it."""

import re
import shlex
import sys

from support.agents import Scripted

import rebut

PYTHON = shlex.join([sys.executable, "-S", "-B"])

CORRECT = '''\
def total(prices, discount):
    """The sum of the prices, less the discount. It is never below zero."""
    return max(0, sum(prices) - discount)
'''
BUGGY = CORRECT.replace("max(0, sum(prices) - discount)", "sum(prices) - discount")

NOTHING = {"findings": []}
SIGN_OFF = {"signoff": True}
FRAMING = {"question": "Is a total ever wrong?", "files": ["shop.py"]}


def quote(text="sum(prices) - discount", line=3, path="shop.py"):
    return {"kind": "quote", "path": path, "line": line, "text": text}


def run(source, shows=""):
    return {"kind": "run", "command": f"{PYTHON} try_it.py", "files": {"try_it.py": source}, "shows": shows}


PROMISE = quote("It is never below zero.", 2)
REPRODUCTION = run("from shop import total\nassert total([1], 5) == 0, f'got {total([1], 5)}'\n", "got -4")
CHECK = run("from shop import total\nassert total([2, 3], 1) == 4\n")
CLAMP = [{"path": "shop.py", "old": "sum(prices) - discount", "new": "max(0, sum(prices) - discount)"}]


def finding(*evidence, **fields):
    return {
        "claim": "A large discount gives a negative total.",
        "severity": "major",
        "accused": quote(),
        "violates": PROMISE,
        "evidence": list(evidence),
    } | fields


def raises(*findings):
    return {"findings": list(findings)}


def responds(stance, *evidence, finding="F1", signoff=True, **fields):
    response = {"finding": finding, "stance": stance, "reason": f"I {stance}.", "evidence": list(evidence)}
    return {"responses": [response | fields], "signoff": signoff}


def rules(ruling, *evidence, finding="F1"):
    ruled = {"finding": finding, "ruling": ruling, "reason": f"It {ruling}.", "evidence": list(evidence)}
    return {"rulings": [ruled], "recommendation": "Clamp the total."}


def seats(pro=(), con=(), advocate=(), explorer=(), synthesizer=(), **facts):
    """The five agents of a verify with three finders. One with no script finds nothing and signs off."""
    debaters = [Scripted(*(script or (NOTHING, SIGN_OFF)), **facts) for script in (pro, con, advocate)]
    return [*debaters, Scripted(*(explorer or [FRAMING])), Scripted(*(synthesizer or [{"rulings": []}]))]


def review(agents=None, paths=("shop.py",), question=None, **options):
    """With three blind finders, in the order of `seats`, unless the effort is quick."""
    usual = {} if options.get("effort") == "quick" else {"debaters": 3}
    return rebut.verify(question, paths, agents=agents or seats(), **usual | options)


def by_phase(evaluate=NOTHING, challenge=SIGN_OFF, synthesize=None, **facts):
    """An agent for any seat and any effort. An answer may be a function of the brief."""

    def answer(brief):
        turns = {"scope": FRAMING, "evaluate": evaluate, "challenge": challenge}
        turn = turns.get(brief.phase, synthesize or {"rulings": []})
        return turn(brief) if callable(turn) else turn

    return Scripted(answer, **facts)


def to_all(stance, *evidence, **fields):
    """A challenge that answers every finding that is put to the seat in the same way."""

    def answer(brief):
        asked = re.search(r"\*\*(F.*?)\*\*|dispute of (F\d+)", brief.task)
        ids = (asked[1] or asked[2]).split(", ") if asked else []
        responses = [responds(stance, *evidence, finding=id, **fields)["responses"][0] for id in ids]
        return {"responses": responses, "signoff": True}

    return answer


def calls(*agents):
    return sorted((brief.phase, brief.seat) for agent in agents for brief in agent.briefs)


def found(result, *fields):
    return [tuple(finding[field] for field in fields) for finding in result.details["findings"]]


def standings(result):
    return {found["id"]: found["standing"] for found in result.details["findings"]}


def verdict(result):
    return result.outcome, result.details["confidence"], result.exit_status
