"""A small project with one bug, and valid turns about it."""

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
    """The five agents of a verify. A debater with no script finds nothing and signs off."""
    debaters = [Scripted(*(script or (NOTHING, SIGN_OFF)), **facts) for script in (pro, con, advocate)]
    return [*debaters, Scripted(*(explorer or [FRAMING])), Scripted(*(synthesizer or [{"rulings": []}]))]


def review(agents=None, paths=("shop.py",), question=None, **options):
    return rebut.verify(question, paths, agents=agents or seats(), **options)


def standings(result):
    return {found["id"]: found["standing"] for found in result.details["findings"]}


def verdict(result):
    return result.outcome, result.details["confidence"], result.exit_status
