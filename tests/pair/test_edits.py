"""Who may change files, and how the changes are shown and taken back."""

import os
import shutil

import pytest
from support import pairs
from support.agents import Scripted, program
from support.checkouts import contents, git, write
from support.command import rebut
from support.pairs import ACCEPT, BEFORE, BUILD, DONE, FIX, REJECT, TASK, debate, go_on, writes
from support.reviews import BUGGY, CORRECT

from rebut import AgentError, InputError, diffs, undo

LINES = "".join(f"line {number}\n" for number in range(20))


def files(project):
    return {path: found for path, found in contents(project).items() if not path.startswith(".ratchet")}


def cut_short(change):
    def answer(brief, workspace):
        change(brief, workspace)
        return AgentError("It crashed.")

    return answer


def test_only_the_generative_seat_changes_files_in_new_and_resumed_debates(shop, tmp_path):
    agent = program(
        tmp_path,
        f"""
        import contextlib, pathlib
        for path in ("%(seat)s-%(round)s" % brief, ".git/mark", ".ratchet/mark"):
            with contextlib.suppress(OSError):
                pathlib.Path(path).write_text("x")
        if brief["seat"] == "generative":
            pathlib.Path("shop.py").write_text({BUGGY!r})
        answer({DONE!r} if brief["seat"] == "generative" else {REJECT!r})
        """,
    )
    first = rebut("pair", TASK, "--agent", agent, "--max-rounds", 1, "--json")
    second = rebut("continue", first.json["id"], "--another-round", "--json")

    assert (first.status, second.status, second.json["rounds"]) == (3, 3, 2)
    assert sorted(path.name for path in shop.glob("[!.]*")) == ["generative-1", "generative-2", "shop.py"]
    assert not list(shop.rglob("mark"))


def test_each_rounds_edits_are_shown_and_one_command_undoes_them(shop):
    write(shop, {"draft.md": "Uncommitted.\n"})
    before = files(shop)
    result = debate(
        [writes({"shop.py": BUGGY, "draft.md": None, "new/deep.py": "x\n"}), FIX], [REJECT, ACCEPT]
    )
    after = files(shop)

    first, second = rebut("show", result.id, "--diff").out.split("# Round 2\n")
    assert all(line in first for line in ("# Round 1\n", "-Uncommitted.", "+++ b/new/deep.py"))
    assert second.endswith("-    return sum(prices) - discount\n+    return max(0, sum(prices) - discount)\n")
    assert rebut("undo", result.id, "--json").json["files"] == ["draft.md", "new/deep.py", "shop.py"]
    assert files(shop) == before
    assert undo(result.id).files == []
    assert "Put back" in rebut("undo", result.id, "--redo").out
    assert files(shop) == after


def test_one_round_can_be_undone_and_then_the_rest(shop):
    result = debate([BUILD, FIX], [REJECT, ACCEPT])
    undo(result.id, round=2)
    assert (shop / "shop.py").read_text() == BUGGY
    undo(result.id)
    assert (shop / "shop.py").read_text() == BEFORE
    with pytest.raises(InputError, match="no round 3"):
        undo(result.id, round=3)


def test_an_undo_keeps_later_changes_and_overwrites_none_unless_forced(project):
    pairs.shop(project, {"long.txt": LINES})
    result = debate([writes({"long.txt": LINES.replace("line 1\n", "seat\n"), "shop.py": BUGGY})], [ACCEPT])
    edited = (project / "long.txt").read_text().replace("line 18", "mine")
    write(project, {"long.txt": edited, "shop.py": CORRECT, "later.py": "mine\n"})
    mine = files(project)

    with pytest.raises(InputError, match=r"changes to shop\.py overlap"):
        undo(result.id)
    assert files(project) == mine
    undo(result.id, force=True)
    assert (project / "long.txt").read_text() == LINES.replace("line 18", "mine")
    assert [(project / name).read_text() for name in ("shop.py", "later.py")] == [BEFORE, "mine\n"]
    undo(result.id, redo=True)
    assert files(project) == mine


def test_an_undo_puts_back_modes_links_and_folders_and_writes_through_no_link(project, tmp_path):
    pairs.shop(project, {"lib/b.py": "b", "docs/x.md": "x", "run.sh": "x"})
    (project / "run.sh").chmod(0o755)
    before, outside = files(project), write(tmp_path / "outside", {"b.py": "private"})

    def wrecks(brief):
        for folder in ("lib", "docs"):
            shutil.rmtree(project / folder)
        (project / "shop.py").unlink()
        (project / "lib").symlink_to(outside)
        (project / "run.sh").chmod(0o644)
        write(project, {"shop.py/inner.py": "x", "docs": "x"})
        return DONE

    undo(debate([wrecks], [ACCEPT]).id)
    assert files(project) == before
    assert os.access(project / "run.sh", os.X_OK)
    assert (outside / "b.py").read_text() == "private"


def test_an_undo_deletes_no_file_that_the_seat_only_stopped_ignoring(project):
    pairs.shop(project, {".gitignore": "*.log\n"})
    before = files(write(project, {"precious.log": "ignored", "draft.md": "untracked"}))
    undo(debate([writes({".gitignore": "draft.md\n"})], [ACCEPT]).id)
    assert files(project) == before


def test_the_edits_of_a_turn_that_was_cut_short_can_be_undone(shop):
    stopped = debate([BUILD, cut_short(FIX)], [REJECT])
    assert [found.round for found in diffs(stopped.id)] == [1, 2]
    for _ in range(2):
        undo(stopped.id)
        assert (shop / "shop.py").read_text() == BEFORE

    go_on(stopped, "resume", [FIX], [ACCEPT])
    undo(stopped.id)
    assert (shop / "shop.py").read_text() == BEFORE


def test_a_resumed_turn_is_told_of_its_half_made_edits_and_shows_as_one(shop):
    builder = Scripted(FIX)
    result = go_on(debate([cut_short(BUILD)], [ACCEPT]), "resume", builder, [ACCEPT])
    assert "a turn that was cut short:\n\n```\nshop.py" in builder.briefs[0].prompt
    [only] = diffs(result.id)
    assert "+    return sum(prices) - discount" not in only.diff


def test_what_the_user_changes_while_a_debate_is_stopped_is_not_undone(shop):
    stopped = debate([cut_short(BUILD)], [ACCEPT])
    write(shop, {"later.py": "mine\n"})
    assert undo(go_on(stopped, "resume", [FIX], [ACCEPT]).id).files == ["shop.py"]


def test_an_undo_is_refused_on_another_branch(shop):
    result = debate([BUILD], [ACCEPT])
    git(shop, "switch", "--quiet", "--create", "other")
    with pytest.raises(InputError, match="git switch main"):
        undo(result.id)
