"""A small repository with a task to do, valid turns about it, and folders as other tools leave them."""

import json

from support.agents import Scripted
from support.checkouts import repository, write
from support.reviews import BUGGY, CORRECT, PYTHON, REPRODUCTION, finding

import rebut

TASK = "Let total take a discount."
BEFORE = "def total(prices):\n    return sum(prices)\n"
UNITTEST = f"{PYTHON} -m unittest"

DONE = {"summary": "It is done."}


def shop(folder, files=None):
    return repository(folder, {"shop.py": BEFORE, **(files or {})})


def writes(files, summary="It is done."):
    """A generative answer that first writes these files, and deletes those that are None."""

    def answer(brief, workspace):
        for path, text in files.items():
            if text is None:
                (workspace.root / path).unlink()
            else:
                write(workspace.root, {path: text})
        return {"summary": summary}

    return answer


BUILD, FIX = writes({"shop.py": BUGGY}), writes({"shop.py": CORRECT}, "It is clamped.")


def says(verdict, *findings, **fields):
    return {"verdict": verdict, "reasoning": f"I say {verdict.lower()}.", "findings": list(findings)} | fields


ACCEPT, REJECT = says("ACCEPT"), says("REJECT", finding())
PROVEN = says("REJECT", finding(REPRODUCTION))


def provided(*conditions, met=()):
    return says("CONDITIONAL_ACCEPT", conditions=list(conditions), conditions_met=list(met))


def decides(decision, *changes):
    return {"decision": decision, "reasoning": f"I {decision} it.", "required_changes": list(changes)}


def seats(*scripts):
    return [script if isinstance(script, Scripted) else Scripted(*script) for script in scripts]


def debate(*scripts, task=TASK, **options):
    """Each script is an agent, or the answers of one."""
    return rebut.pair(task, agents=seats(*scripts), **options)


def go_on(result, how, *scripts, **options):
    return rebut.resume(getattr(result, "id", result), how=how, agents=seats(*scripts), **options)


def ending(result):
    return result.outcome, result.details["verdict"], result.exit_status


def unit_tests(**bodies):
    methods = "".join(f"    def test_{name}(self):\n        {body}\n" for name, body in bodies.items())
    return f"import unittest\nfrom shop import total\n\nclass Shop(unittest.TestCase):\n{methods}"


def folder_of(project, debate):
    return project / ".ratchet/debates" / getattr(debate, "id", debate)


def meta_of(project, debate):
    return json.loads((folder_of(project, debate) / "meta.json").read_text())


def foreign(project, id="api-20260314T101500", verdicts=("**REJECT**: no.",), meta=(), **fields):
    """A round for each adversarial text, where None leaves that file out. `meta` replaces its whole file."""
    files = {}
    for number, text in enumerate(verdicts, 1):
        files[f"rounds/round-{number}-generative.md"] = f"Proposal {number}.\n"
        files |= {f"rounds/round-{number}-adversarial.md": text} if text else {}
    usual = {"id": id, "pair": "api", "status": "initiated", "rounds": len(verdicts), "max_rounds": 3}
    if meta is not None:
        files["meta.json"] = meta or json.dumps(usual | {"started": "2026-03-14T10:15:00Z"} | fields)
    folder_of(project, id).mkdir(parents=True)
    write(folder_of(project, id), files)
    return id
