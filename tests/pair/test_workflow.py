"""A project's own pairs and guards."""

import pytest
from support import pairs
from support.agents import Scripted
from support.checkouts import write
from support.pairs import ACCEPT, BUILD, DONE, REJECT, debate, ending, go_on, meta_of, says, writes
from support.reviews import BUGGY

from rebut import InputError, debates

WORKFLOW = """\
version: 2
max_rounds: 2
escalation: none
anything: {else: is ignored}
components:
  - {name: backend, scope: "*.py, lib/**"}
pairs:
  - {name: api, component: backend, phase: build, scope: auto, max_rounds: 1}
  - {name: web, scope: "web/**/*.{js,css}"}
  - {name: retired, scope: "**", enabled: false}
"""


@pytest.fixture
def configure(project):
    def configured(workflow=WORKFLOW):
        roles = {
            f".ratchet/pairs/{name}/{seat}.md": f"---\nname: front matter\n---\nBe the {seat} of {name}.\n"
            for name in ("api", "web")
            for seat in ("generative", "adversarial")
        }
        return pairs.shop(project, {".ratchet/workflow.yaml": workflow, **roles})

    return configured


def test_the_pair_whose_scope_matches_gets_the_debate_on_its_own_terms(configure):
    project = write(configure(), {"shop.py": BUGGY, "notes.md": "Not this pair's.\n"})
    builder, adversary = Scripted(DONE), Scripted(REJECT)
    result = debate(builder, adversary, task=None)

    assert ending(result) == ("resolved", "REJECT", 1)
    meta = meta_of(project, result)
    assert (meta["pair"], meta["phase"], meta["max_rounds"], meta["files"]) == (
        "api",
        "build",
        1,
        ["shop.py"],
    )
    assert "Be the generative of api." in builder.briefs[0].prompt
    assert "Be the adversarial of api." in adversary.briefs[0].prompt
    assert not any(
        text in adversary.briefs[0].prompt for text in ("front matter", "Not this pair's", "Be the gen")
    )


def test_each_pair_that_fits_gets_a_debate_and_the_worst_result_counts(configure):
    write(configure(), {"shop.py": BUGGY, "web/deep/app.css": "a {}\n"})
    result = debate([DONE], [REJECT, ACCEPT], task=None)
    assert [(one["pair"], one["verdict"]) for one in result.details["debates"]] == [
        ("api", "REJECT"),
        ("web", "ACCEPT"),
    ]
    assert (result.exit_status, len(debates())) == (1, 2)


def test_where_no_pair_fits_the_error_names_the_choices(configure):
    write(configure(), {"notes.md": "x\n"})
    with pytest.raises(InputError, match=r"--pair: api, web, default\."):
        debate([DONE], [ACCEPT])
    assert debate([DONE], [ACCEPT], name="default").details["pair"] == "default"


def test_an_edit_outside_the_scope_is_still_shown_to_the_adversary(configure):
    configure()
    adversary = Scripted(ACCEPT)
    debate([writes({"deploy.sh": "rm -r data\n"})], adversary, name="web")
    assert "+rm -r data" in adversary.briefs[0].prompt


def test_a_pair_answers_to_the_guards_of_its_phase_and_component(configure):
    configure(
        WORKFLOW
        + """\
guards:
  - {name: all, command: true}
  - {name: mine, phase: build, components: [backend], checks: [{assert: a, command: "true"}, {command: ":"}]}
  - {name: advisory, command: false, blocking: false, timing: post-debate}
  - {name: later, command: false, phase: harden}
  - {name: theirs, command: false, components: frontend}
"""
    )
    result = debate([BUILD], [ACCEPT], name="api")
    ran = {run["guard"]["name"]: run["result"] for run in result.details["guards"]}
    assert (result.outcome, ran) == ("consensus", {"all": "passed", "mine": "passed", "advisory": "failed"})


def test_a_guard_fails_if_any_of_its_checks_does(configure):
    configure("guards: [{name: both, checks: [{command: 'false'}, {command: 'true'}]}]")
    assert debate([BUILD], [ACCEPT]).details["escalation_reason"] == "turns_refused"


def test_a_guard_that_runs_before_the_debate_keeps_it_from_starting(configure):
    project = configure("guards: [{name: ready, command: test -f ready, timing: pre-debate}]")
    builder = Scripted(BUILD)
    stopped = debate(builder, [ACCEPT])
    assert ("ready must pass before" in stopped.reason, builder.briefs) == (True, [])
    write(project, {"ready": ""})
    assert go_on(stopped, "resume", builder, [ACCEPT]).outcome == "consensus"


ABOUT_AN_ISSUE = """\
guards:
  - {name: fresh, timing: pre-execution, command: 'test "$RATCHET_ISSUE_REF" = 12'}
  - {name: place, command: 'test -f "${RATCHET_WORKTREE}/shop.py"'}
"""


def test_a_guard_about_an_issue_runs_only_when_one_is_named(configure, monkeypatch):
    configure(ABOUT_AN_ISSUE)
    result = debate([BUILD], [ACCEPT])
    assert (result.exit_status, result.details["guards"][0]["result"]) == (0, "passed")
    assert "RATCHET_ISSUE_REF names none: fresh" in result.conclusion
    for issue, status in (("12", 0), ("13", 4)):
        monkeypatch.setenv("RATCHET_ISSUE_REF", issue)
        assert debate([BUILD], [ACCEPT]).exit_status == status
    monkeypatch.setenv("RATCHET_ISSUE_REF", "1; true")
    with pytest.raises(InputError, match="issue's number"):
        debate([BUILD], [ACCEPT])


@pytest.mark.parametrize(("command", "bars"), [("echo shop.py", True), ("true", False)])
def test_a_guard_may_have_to_print_nothing(configure, command, bars):
    configure(f"max_rounds: 1\nguards: [{{command: {command}, expect: empty}}]")
    assert debate([BUILD], [REJECT]).details["guards"][0]["bars"] == bars


def test_the_guards_of_rebut_toml_join_the_workflows_unless_flags_replace_both(configure):
    write(configure("guards: [{command: echo workflow}]"), {"rebut.toml": 'guards = ["echo config"]'})
    for guards, names in (([], ["echo config", "echo workflow"]), (["echo flag"], ["echo flag"])):
        result = debate([BUILD], [ACCEPT], guards=guards)
        assert [run["guard"]["name"] for run in result.details["guards"]] == names


def test_the_guards_are_fixed_when_the_debate_starts(configure):
    project = configure("max_rounds: 1\nguards: [{command: 'false'}]")
    escalated = debate([BUILD], [says("REJECT")])
    write(project, {".ratchet/workflow.yaml": "guards: []"})
    assert go_on(escalated, "another-round", [DONE], [ACCEPT]).outcome == "escalated"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_workflow_reads_the_same_however_it_was_saved(configure, encoding):
    configure(f"# Café\n---\n{WORKFLOW}".replace("\n", "\r\n").encode(encoding))
    assert debate([BUILD], [ACCEPT], name="api").details["max_rounds"] == 1


@pytest.mark.parametrize(
    ("workflow", "message"),
    [
        ("version: 2\npairs:\n  - name: api\n   scope: x\n", "line 4"),
        ("version: 2\nescalation: 'human\nmax_rounds: 2\n", "from line 2"),
        ("pairs:\n  - name: api\n    scope: *.py\n", "line 3"),
        ("max_rounds: 2\nmax_rounds: 3\n", "line 2.*duplicate"),
        ("version: 2\nmax_rounds: 50\n", "line 2: max_rounds"),
        ("guards:\n  - command: x\n  - name: idle\n", "line 3: guards: a guard needs a `command`"),
        ("guards:\n  - command: x\n    phase: biuld\n", "line 3: guards.phase"),
        ("\npairs: api\n", "line 2: pairs: this must be a list"),
        ("just words", "line 1"),
        ("pairs: [{name: lone}]", r"lacks .*/\.ratchet/pairs/lone/generative\.md"),
        ("pairs: [{name: ../api}]", "cannot be a pair's name"),
    ],
)
def test_a_broken_workflow_names_the_place(configure, workflow, message):
    configure(workflow)
    with pytest.raises(InputError, match=message):
        debate([BUILD], [ACCEPT])


def test_a_pairs_file_cannot_bring_a_secret_into_a_brief(configure):
    project = write(configure(), {".env": "KEY=hunter2\n"})
    (role := project / ".ratchet/pairs/api/generative.md").unlink()
    role.symlink_to(project / ".env")
    with pytest.raises(InputError, match="seats may not read"):
        debate([BUILD], [ACCEPT], name="api")
