"""Comments and suggestions, for any text and any fix."""

import difflib

from hypothesis import given
from hypothesis import strategies as st

from rebut.formats.verify.comments import MAX_COMMENT_CHARS, fault, rdjson, summary

LINES = st.lists(st.sampled_from(["a", "b", "", "```", "-- c", "++ d"]), min_size=1, max_size=12)


def finding(text="It is wrong.", **fields):
    run = {"command": text, "files": dict.fromkeys(map(str, range(9)), text), "shows": text}
    return {
        "id": "F1",
        "claim": text,
        "severity": "major",
        "standing": "proven",
        "since": "new",
        "path": "shop.py",
        "line": 1,
        "fingerprint": "f00d",
        "violates": "base",
        "control": "base",
        "fix": None,
        "who": text,
        "reproduction": run | dict.fromkeys(("output", "base_output", "fix_output"), text),
    } | fields


def fix(old, new, result="verified"):
    diff = "".join(
        f"{line}\n" for line in difflib.unified_diff(old, new, "a/shop.py", "b/shop.py", lineterm="")
    )
    return {"edits": [{"path": "shop.py"}], "result": result, "diff": diff}


@given(LINES, LINES)
def test_a_suggestion_makes_exactly_the_fix_that_was_tested_or_is_left_out(old, new):
    tested = fix(old, new)
    (diagnostic,) = rdjson({"findings": [finding(fix=tested)]})["diagnostics"]
    if "suggestions" not in diagnostic:
        assert tested["diff"].count("\n@@") != 1 or "diff\n" in diagnostic["message"]
        return
    (suggested,) = diagnostic["suggestions"]
    first, last = (suggested["range"][end]["line"] for end in ("start", "end"))
    lines = suggested["text"].split("\n") if suggested["text"] else []
    assert [*old[: first - 1], *lines, *old[last:]] == new


def test_rdjson_has_the_faults_that_stand_and_suggests_only_verified_fixes():
    findings = [
        finding(fix=fix(["a"], ["b"])),
        finding(fix=fix(["a"], ["b"], "breaks_guards"), standing="unresolved"),
        finding(severity="minor", blocks=False),
        *(finding(standing=standing) for standing in ("waived", "dismissed", "preexisting", "settled")),
    ]
    diagnostics = rdjson({"findings": findings}, "web")["diagnostics"]
    assert [(d["severity"], "suggestions" in d) for d in diagnostics] == [
        ("ERROR", True),
        ("WARNING", False),
        ("INFO", False),
    ]
    assert diagnostics[0]["location"] == {"path": "web/shop.py", "range": {"start": {"line": 1}}}


def test_no_comment_outgrows_githubs_limit():
    findings = [finding(letter * 70_000) for letter in "`<x" * 30]
    result = dict.fromkeys(("id", "outcome", "confidence", "reason", "follows"), "x")
    text = summary(result | {"findings": findings, "checklist": [], "cautions": []}, "abc", findings[:3])
    assert "more do not fit in a comment" in text
    assert max(map(len, [text, *map(fault, findings[:3])])) <= MAX_COMMENT_CHARS
