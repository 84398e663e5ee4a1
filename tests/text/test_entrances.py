"""Each command and tool that edits a user's file keeps the bytes that it was not asked to change."""

import codecs
from itertools import cycle

import pytest
from support import duels, pairs
from support.checkouts import repository
from support.reviews import BUGGY, CLAMP, REPRODUCTION, by_phase, finding, raises, review, run

import rebut
from rebut.agents.tools import tools_for

FRENCH = "Le café coûte très cher à Besançon, où il fait 20 °C."
JAPANESE = "①価格表は一日に一度だけ更新されます。ソースを確認してください。"
OLD, NEW = CLAMP[0]["old"], CLAMP[0]["new"]


def saved(text, encoding, *ends, mark=b""):
    """The lines take the line ends in turn."""
    return mark + "".join(map("".join, zip(text.splitlines(), cycle(ends)))).encode(encoding)


SCRIPTS = {
    "a lone CR inside a string": (BUGGY + 'PROGRESS = """done\rnext"""\n').encode(),
    "Latin-1 with a degree sign": saved(f'# coding: latin-1\n{BUGGY}UNIT = "°"', "latin-1", "\n"),
    "a mark and CRLF": saved(f"{BUGGY}# {FRENCH}", "utf-8", "\r\n", mark=codecs.BOM_UTF8),
    "cp932 and mixed ends": saved(f"# coding: cp932\n{BUGGY}# {JAPANESE}", "cp932", "\r\n", "\n"),
}
TEXTS = {
    "Latin-1 and CRLF": ("latin-1", saved(f"{BUGGY}# {FRENCH}", "latin-1", "\r\n")),
    "UTF-16 and CR": ("utf-16-be", saved(f"{BUGGY}# {FRENCH}", "utf-16-be", "\r", mark=codecs.BOM_UTF16_BE)),
    "cp932 and mixed ends": ("cp932", saved(f"{BUGGY}# {JAPANESE}", "cp932", "\r\n", "\n", "\r")),
}
each_text = pytest.mark.parametrize(("encoding", "data"), TEXTS.values(), ids=TEXTS)


def clamped(data, encoding="ascii"):
    return data.replace(OLD.encode(encoding), NEW.encode(encoding))


@pytest.mark.parametrize("data", SCRIPTS.values(), ids=SCRIPTS)
def test_a_fix_is_tried_and_applied_with_no_other_byte_changed(project, data):
    repository(project, {"shop.py": data})
    # The run passes only if the trial gives it exactly these bytes.
    checks_bytes = f"assert open('shop.py', 'rb').read().hex() == '{clamped(data).hex()}'\n"
    proof = run(REPRODUCTION["files"]["try_it.py"] + checks_bytes, "got -4")
    result = review([by_phase(raises(finding(proof, fix=CLAMP)))], effort="quick")
    [fault] = result.details["findings"]
    assert (fault["fix"]["result"], fault["fix"]["why"]) == ("verified", "")

    assert rebut.fix(result.id).exit_status == 0
    assert (project / "shop.py").read_bytes() == clamped(data)


@each_text
def test_the_builders_edit_and_write_tools_change_only_the_span(project, encoding, data):
    async def builds(brief, workspace):
        tools = {tool.__name__: tool for tool in tools_for(workspace)}
        await tools["edit"]("edited.py", OLD, NEW)
        await tools["write"]("written.py", workspace.read("written.py").replace(OLD, NEW))
        return pairs.DONE

    repository(project, {"edited.py": data, "written.py": data})
    pairs.debate([builds], [pairs.ACCEPT])
    assert [(project / name).read_bytes() for name in ("edited.py", "written.py")] == [
        clamped(data, encoding)
    ] * 2


@each_text
def test_revise_changes_only_the_span(project, encoding, data):
    (document := project / "plan.md").write_bytes(data)
    rebut.revise(duels.agreed(document, duels.edit(OLD, NEW)).id, apply=True)
    assert document.read_bytes() == clamped(data, encoding)
