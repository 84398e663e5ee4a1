"""`.ratchet/debates/` as other tools and people leave it."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support.agents import Scripted
from support.checkouts import contents, write
from support.command import rebut
from support.duels import always
from support.pairs import ACCEPT, BUILD, REJECT, debate, ending, folder_of, foreign, meta_of

import rebut as api
from rebut import InputError, debates, show

ACCEPTED = ("**REJECT**: no.", "**ACCEPT**: yes.")


def test_every_kind_of_debate_is_listed_newest_first(shop, plan):
    foreign(shop, "api-old", ACCEPTED, status="consensus", verdict="accept", started="2020-01-02T03:04:00")
    foreign(shop, "api-20210102T030400", meta='{"status": "in_progress", "started": "unknown"}')
    foreign(shop, "broken-20190102T030400", (), meta="{")
    duel, pair = api.duel(plan, agents=[Scripted(always())]), debate([BUILD], [REJECT], max_rounds=1)

    own, other, *rest = rebut("list").out.splitlines()
    assert own.startswith(f"{pair.id} — default | escalated | 1 rounds | pending | 20")
    assert other.startswith(duel.id)
    assert rest == [
        "api-20210102T030400 — api | in_progress | 1 rounds | pending | 2021-01-02 03:04",
        "api-old — api | consensus | 2 rounds | ACCEPT | 2020-01-02 03:04",
        "broken-20190102T030400 — broken | damaged | 0 rounds | pending | 2019-01-02 03:04",
    ]


def test_show_gives_the_rounds_and_the_verdict_that_overrides_the_meta(project):
    id = foreign(project, verdicts=("**REJECT**: no.", None), status="escalated", files=["a.py", "b.py"])
    verdict = {
        "decision": "Modify",
        "decided_by": "human",
        "reasoning": "Close.",
        "required_changes": ["Test."],
    }
    write(folder_of(project, id), {"verdict.json": json.dumps(verdict)})
    assert rebut("show", "api").out.split("\n") == [
        f"Debate: {id}",
        "Pair: api",
        "Files: a.py, b.py",
        "Status: resolved",
        "Started: 2026-03-14T10:15:00+00:00",
        *(
            "",
            "--- Round 1 ---",
            "",
            "[Generative]:",
            "  Proposal 1.",
            "",
            "[Adversarial]:",
            "  **REJECT**: no.",
        ),
        *("", "--- Round 2 ---", "", "[Generative]:", "  Proposal 2.", "", "[Adversarial]:", "  (no turn)"),
        *("", f"Record: {folder_of(project, id)}", ""),
        *("--- Verdict ---", "Decision: modify", "Decided by: human", "Reasoning: Close."),
        *("Required changes:", "  - Test.", ""),
    ]


def test_listing_and_showing_sound_debates_write_nothing(shop):
    ids = [foreign(shop), debate([BUILD], [ACCEPT]).id, debate([BUILD], [api.AgentError("Down.")]).id]
    before = contents(shop, times=True)
    assert len(debates()) == len([show(id) for id in ids])
    assert contents(shop, times=True) == before


def test_listing_and_showing_make_no_log_and_load_nothing_heavy(project):
    code = f"""import sys
from rebut.ui.cli import rebut
for words in (["--help"], ["list"], ["show", {foreign(project)!r}]):
    rebut.main(words, standalone_mode=False)
print(*sys.modules)"""
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"pydantic", "asyncio"} & set(loaded.split())
    assert not (project / ".rebut").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_read_the_same_however_they_were_saved(project, encoding):
    def saved(text):
        return text.replace("\n", "\r\n").encode(encoding)

    meta = {"status": "Consensus", "rounds_completed": "11", "verdict": "accept", "reasoning": "Café."}
    text = json.dumps(meta, indent=2, ensure_ascii=False)
    result = show(
        foreign(project, verdicts=[saved(f"Le café coûte {n} €.\n") for n in range(1, 12)], meta=saved(text))
    )
    assert (ending(result), result.details["reasoning"]) == (("consensus", "ACCEPT", 0), "Café.")
    assert [said["turn"]["text"] for said in result.transcript[1::2]] == [
        f"Le café coûte {n} €.\n" for n in range(1, 12)
    ]


@pytest.mark.parametrize(
    "value", [None, True, -1, 1e400, "", "\ud800\x1b[2J", [[]], {"a": {}}, "0001-01-01T00:00"]
)
def test_a_field_of_any_type_hides_no_debate(project, value):
    names = "id pair task files rounds max_rounds started verdict conditions decided_by escalation_reason"
    for status in ("consensus", "escalated", "initiated", value):
        foreign(
            project,
            f"api-{len(debates())}",
            meta=json.dumps(dict.fromkeys(names.split(), value) | {"status": status}),
        )
    assert len(debates()) == 4
    assert all("Proposal 1." in show(one.id).text and "\x1b" not in show(one.id).text for one in debates())
    assert api.verdict("api-1", "accept", reason="Fine.").exit_status == 0


def test_links_and_pipes_in_a_folder_are_not_read(project, tmp_path):
    rounds = folder_of(project, id := foreign(project, verdicts=[None, None])) / "rounds"
    (rounds / "round-1-adversarial.md").symlink_to(write(tmp_path, {"key": "hunter2"}) / "key")
    os.mkfifo(rounds / "round-2-adversarial.md")
    assert show(id).text.count("is not a plain text file") == 2


@pytest.mark.parametrize("damaged", [None, '{"id": "api', "[]", b"\0\1\2", '{"milestone": 4}'])
def test_a_missing_or_corrupt_meta_is_rebuilt_and_the_damaged_file_kept(project, damaged):
    id = foreign(project, verdicts=ACCEPTED, meta=damaged)
    assert debates()[0].outcome == "consensus"
    assert show(id).details["just_recovered"]
    assert not show(id).details["just_recovered"]

    meta = meta_of(project, id)
    rebuilt = {"id": id, "pair": "api", "phase": "unknown", "rounds": 2, "max_rounds": 3, "verdict": "ACCEPT"}
    assert (rebuilt | {"status": "consensus", "recovered": True}).items() <= meta.items()
    assert "round files" in meta["recovery_note"]
    assert (folder_of(project, id) / "meta.damaged.json").exists() == (damaged is not None)


@pytest.mark.parametrize(
    "verdicts",
    [
        ["I cannot ACCEPT this. **REJECT**"],
        ["**ACCEPT**", None],
        ["Hmm."],
        ["**CONDITIONAL_ACCEPT**"],
        ["**REJECT**"] * 10,
    ],
)
def test_a_recovered_debate_that_does_not_end_in_acceptance_is_unfinished(project, verdicts):
    show(id := foreign(project, verdicts=verdicts, meta=None))
    meta = meta_of(project, id)
    assert (meta["status"], meta["verdict"], meta["max_rounds"]) == ("initiated", None, max(3, len(verdicts)))


@pytest.mark.parametrize(
    ("id", "pair"),
    [
        ("api-v-2-20260314T101500Z", "api-v-2"),
        ("api-v-2", "api-v-2"),
        ("api-issue-7-20260314T101500-2", "api"),
        ("gone-for-good-42-20260314T101500", "gone-for-good"),
    ],
)
def test_the_pair_of_a_stray_id_is_found_among_the_known_ones(project, id, pair):
    write(project, {f".ratchet/pairs/{name}/generative.md": "" for name in ("api", "api-v-2")})
    assert show(foreign(project, id, meta=None)).details["pair"] == pair


def test_a_debate_with_no_rounds_cannot_be_recovered_but_can_be_deleted(project):
    id = foreign(project, verdicts=(), meta="{")
    with pytest.raises(InputError, match=f"cannot be recovered.*rebut delete {id}"):
        show(id)
    api.delete(id)
    assert debates() == []


@pytest.mark.parametrize("damage", [lambda meta: meta.unlink(), lambda meta: meta.write_text("{oops")])
def test_rebuts_own_meta_is_rebuilt_exactly(shop, damage):
    result = debate([BUILD], [REJECT, ACCEPT])
    meta = folder_of(shop, result) / "meta.json"
    exact = meta.read_text()
    damage(meta)
    kept = [meta.read_text()] if meta.exists() else []
    assert show(result.id).text == result.text
    assert meta.read_text() == exact
    assert [path.read_text() for path in meta.parent.glob("meta.damaged.json")] == kept


def test_a_verdict_file_that_appears_later_counts_and_stays_as_written(shop):
    result = debate([BUILD], [REJECT], max_rounds=1)
    file = folder_of(shop, result) / "verdict.json"
    file.write_text('{"decision": "perhaps"}')
    assert "holds no decision" in show(result.id).text
    for decision, status in (("accept", 0), ("reject", 1)):
        file.write_text(text := json.dumps({"decision": decision, "reasoning": "By hand.", "by": "me"}))
        assert debates()[0].details["verdict"] == decision
        assert ending(show(result.id)) == ("resolved", decision, status)
        assert (file.read_text(), meta_of(shop, result)["status"]) == (text, "resolved")


def test_a_folder_that_was_deleted_is_a_deleted_debate_until_it_is_back(shop, tmp_path):
    result = debate([BUILD], [ACCEPT])
    shutil.move(folder_of(shop, result), tmp_path / "away")
    assert debates() == []
    with pytest.raises(InputError, match="no debate"):
        show(result.id)
    shutil.move(tmp_path / "away", folder_of(shop, result))
    assert show(result.id).outcome == "consensus"


@pytest.mark.parametrize(
    ("id", "message"),
    [
        ("api-20260314T101509", "Did you mean api-"),
        ("api", "fits api-20260314T101500, api-20260315T101500"),
        *(
            (path, "no debate")
            for path in ("", ".", "..", "../pairs", "/", "api-20260314T101500/rounds", "\0")
        ),
    ],
)
def test_an_id_is_never_a_path_and_an_unknown_one_gets_suggestions(project, id, message):
    foreign(write(project, {".ratchet/pairs/meta.json": '{"status": "consensus"}'}))
    foreign(project, "api-20260315T101500")
    for command in (show, api.delete, api.resume):
        with pytest.raises(InputError, match=message):
            command(id)
