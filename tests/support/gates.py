"""A reviewer for the gate, which reads the shop's code."""

import json

from support.agents import program
from support.checkouts import write
from support.reviews import CLAMP, REPRODUCTION, finding, raises


def seat_reviewer(home, folder, first=""):
    """It raises the negative total wherever that is, and agrees with all. `first` runs before it answers."""
    reviewer = program(
        folder,
        f"""import os, re, time
{first}
if brief["phase"] == "evaluate":
    is_buggy = "return sum(prices) - discount" in open("shop.py").read()
    answer({raises(finding(REPRODUCTION, fix=CLAMP))!r} if is_buggy else {{"findings": []}})
else:
    asked = re.search(r"\\*\\*(F\\d+)", json.dumps(brief))[1]
    response = {{"finding": asked, "stance": "agree", "reason": "It is so.", "who": "Any buyer."}}
    answer({{"responses": [response | {{"severity": "major"}}], "signoff": True}})
""".replace("\n", "\n        "),
    )
    write(home, {".config/rebut/rebut.toml": f"agents = {json.dumps(reviewer)}\n"})
