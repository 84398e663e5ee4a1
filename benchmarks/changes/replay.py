"""`replay.py ROOT ID SEAT` prints the brief behind each answer of a finished debate, refused ones too.

It runs under the Python of the rebut that is measured, since only that release can rebuild its own briefs.
"""

import json
import sys

import rebut

root, id, seat = sys.argv[1:]
debate = rebut.wait(id, seat, timeout=0, root=root).debate
calls = []
for number, event in enumerate(debate.events):
    if type(event).__name__.startswith(("TurnAccepted", "TurnRefused")):
        then = type(debate)(debate.id, debate.events[:number])
        brief = then.brief(then.due_from(event.seat))
        calls.append({"seat": brief.seat, "phase": brief.phase, "parts": brief.parts, "task": brief.task})
json.dump(calls, sys.stdout)
