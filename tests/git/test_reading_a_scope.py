"""What seats are shown of a change, and what is only listed."""

import base64
import json
import os
import random

import pytest
from support.checkouts import commit, contents, git, repository, revert, write

from rebut.checks.scope import read_scope
from rebut.core.scope import ReadScope
from rebut.git.frozen import Trees
from rebut.git.revisions import resolve
from rebut.git.secrets import hidden_in
from rebut.text.kinds import kind_of

CODE = "".join(f"value_{number} = compute({number})\n" for number in range(30))
NOISE = random.Random(0).randbytes(1_200_000)
ROT13 = "tr a-z n-za-m"


@pytest.fixture
def root(tmp_path):
    return repository(tmp_path / "project", {"pay.py": CODE})


def scope(root, *paths, **asked):
    trees = Trees(root)
    revision = resolve(trees)
    return read_scope(trees, ReadScope(revision.tree, revision.base_tree, paths, **asked))


def listed(scope):
    """The files that are judged, and those that are not: with why, and a `!` if nothing can then be safe."""
    omitted = {omission.path: omission.why + "!" * omission.unread for omission in scope.omitted}
    return [file.path for file in scope.files], omitted


def filtered(root, name, clean, files):
    git(root, "config", f"filter.{name}.clean", clean)
    commit(root, {".gitattributes": f"private/* filter={name}\n", **files})


@pytest.mark.parametrize(("name", "clean"), [("git-crypt", "cat"), ("x", ROT13), ("x", "sed s/hunter2/-/")])
def test_a_file_that_a_filter_rewrites_is_no_change(root, name, clean):
    filtered(root, name, clean, {"private/prod.yaml": "host: database\npassword: hunter2\n"})
    write(root, {"pay.py": CODE + "more()\n"})
    assert listed(scope(root)) == (["pay.py"], {})


@pytest.mark.parametrize(("name", "clean"), [("git-crypt", "cat"), ("x", ROT13)])
def test_encrypted_files_are_secrets_and_encrypted_code_is_never_safe(root, name, clean):
    filtered(root, name, clean, {"private/prod.yaml": "password: hunter2\n"})
    write(root, {f"private/{name}": "password: hunter3\n" for name in ("prod.yaml", "new.yaml", "sign.py")})
    assert listed(scope(root)) == (
        [],
        {"private/prod.yaml": "secret", "private/new.yaml": "secret", "private/sign.py": "secret!"},
    )
    assert hidden_in(root)("private/new.yaml")


@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
def test_a_file_that_git_is_told_to_overlook_is_no_change(root, flag):
    git(root, "update-index", flag, "pay.py")
    write(root, {"pay.py": "PASSWORD = 'hunter2'\n"})
    assert listed(scope(root)) == ([], {})
    assert "overlook your edits of pay.py" in resolve(Trees(root)).notes[0]


def test_an_edit_under_a_harmless_filter_is_judged(root):
    filtered(root, "tidy", "sed s/value_0/zero/", {"private/a.py": CODE})
    write(root, {"private/a.py": CODE + "more()\n"})
    assert listed(scope(root)) == (["private/a.py"], {})


def test_a_rename_is_one_file_whose_old_lines_are_not_new(root):
    commit(root, {"other.py": CODE.upper()})
    git(root, "mv", "pay.py", "paying.py")
    (root / "other.py").unlink()
    write(root, {"an other.py": CODE.upper().replace("(7)", "(8)")})
    edited, moved = scope(root).files
    assert (moved.renamed_from, moved.is_only_renamed, moved.added) == ("pay.py", True, set())
    assert moved.diff == "diff --git a/pay.py b/paying.py\nrename from pay.py\nrename to paying.py\n"
    assert (edited.renamed_from, edited.is_only_renamed, edited.is_new) == ("other.py", False, False)
    assert (edited.added, edited.removed) == ({8}, {8: "VALUE_7 = COMPUTE(7)"})
    assert scope(root, "paying.py").files == (moved,)


def test_a_rename_cannot_bring_in_code_that_was_never_judged(root):
    commit(root, {"notes.txt": CODE.upper(), "vendor/x.py": CODE.title()})
    git(root, "mv", "notes.txt", "run.py")
    git(root, "mv", "vendor/x.py", "x.py")
    assert [file.is_only_renamed for file in scope(root, exclude=("vendor",)).files] == [False, False]


def test_what_no_person_wrote_is_listed_and_allows_a_pass(root):
    commit(root, {".gitattributes": "api/** linguist-generated\nkept.lock -linguist-generated\n"})
    left_out = {
        "api/client.py": (CODE, "generated"),
        "song.mp3": (NOISE, "binary"),
        "tests/screen.svg": ("<svg><text>Total</text></svg>", "an image"),
        "tests/__snapshots__/page.txt": (CODE * 10, "a snapshot"),
        "rates.csv": ("dollar,euro\n" * 100_000, "over 1 MB"),
    }
    write(root, {path: content for path, (content, _) in left_out.items()})
    judged = {"active.svg": "<svg onload='go()'/>", "kept.lock": "x", "tests/short.snap": "Total: 3"}
    write(root, judged)
    assert listed(scope(root)) == (list(judged), {path: why for path, (_, why) in left_out.items()})


def test_a_change_cannot_mark_its_own_files_as_generated(root):
    write(root, {".gitattributes": "*.py linguist-generated\n", "pay.py": "x\n"})
    assert listed(scope(root)) == ([".gitattributes", "pay.py"], {})


def notebook(code, seed):
    picture = base64.b64encode(NOISE[seed:]).decode()
    outputs = [
        {"data": {"image/png": picture, "text/plain": [f"row {n * seed}\n" for n in range(500 + seed)]}}
    ]
    return json.dumps({"cells": [{"outputs": outputs, "source": ["import pay\n", code]}]}, indent=1)


def test_the_code_of_a_notebook_is_judged_on_its_own_lines_and_its_output_is_not(root):
    commit(root, {"a.ipynb": notebook("pay.old()", 1)})
    write(root, {"a.ipynb": (text := notebook("pay.new()", 200))})
    read = scope(root)
    (file,) = read.files
    assert listed(read)[1] == {"a.ipynb": "machine output, around code that is judged"}
    assert [text.split("\n")[number - 1].strip() for number in file.added] == ['"pay.new()"']
    assert len(file.diff) < 400
    assert sum(last - first + 1 for first, last in file.stretches) < 20


@pytest.mark.parametrize(
    "data",
    [
        repr(base64.b64encode(NOISE)),
        repr([n / 7 for n in range(9_000)]),
        "[\n" + "  0x1f, 0x2e,\n" * 5_000 + "]",
    ],
    ids=["base 64", "one line of numbers", "a table"],
)
def test_data_inside_code_is_left_out(root, data):
    write(root, {"asset.py": f"DATA = {data}\nload(DATA)\n"})
    (file,) = scope(root).files
    lines = file.text.split("\n")
    assert len("".join(line for first, last in file.stretches for line in lines[first - 1 : last])) < 400
    assert lines.index("load(DATA)") == data.count("\n") + 1


def test_an_edit_of_one_number_in_a_table_is_shown(root):
    table = "".join(f"{number},\n" for number in range(1_000))
    commit(root, {"table.py": table})
    write(root, {"table.py": table.replace("\n500,", "\n5,")})
    assert "-500,\n+5,\n" in scope(root).files[0].diff


def test_excluded_files_are_listed_unless_they_are_named(root):
    write(root, dict.fromkeys(["docs/a.md", "docs/keep.md", "src/gen/b.py", "src/c.py", "d.sql"], "x\n"))
    exclude = ("./docs/*", "!keep.md", "gen/", "**/*.sql")
    omitted = dict.fromkeys(["d.sql", "docs/a.md", "src/gen/b.py"], "excluded")
    assert listed(scope(root, exclude=exclude)) == (["docs/keep.md", "src/c.py"], omitted)
    assert listed(scope(root, "d.sql", exclude=exclude)) == (["d.sql"], {})


@pytest.mark.parametrize(
    ("comment", "encoding"),
    [
        ("合計を計算する", "shift_jis"),
        ("合計", "shift_jis"),
        ("テスト", "cp932"),
        ("税込みの金額", "euc_jp"),
        ("проверка ошибок", "cp1251"),
        ("返回所有订单的列表", "gbk"),
        ("coding: gbk 计算总额", "gbk"),
        ("it\u2019s the user\u2019s total", "cp1252"),
        ("Déjà payé", "utf-16"),
    ],
)
def test_one_comment_in_another_encoding_is_readable_in_the_file_and_in_its_diff(root, comment, encoding):
    commit(root, {"a.py": "x = 1\n".encode(encoding)})
    write(root, {"a.py": f"# {comment}\nx = 1\n".encode(encoding)})
    (file,) = scope(root).files
    assert file.text == f"# {comment}\nx = 1\n"
    assert file.diff.endswith(f"@@\n+# {comment}\n x = 1\n")


def test_a_change_of_line_ends_is_told_in_words(root):
    write(root, {"pay.py": CODE.replace("\n", "\r\n")})
    assert scope(root).files[0].diff.endswith("Only line ends or the encoding differ.\n")


def test_new_conflict_markers_are_flagged_even_in_a_file_that_is_not_read(root):
    markers = "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> topic\n"
    commit(root, {"old.txt": markers})
    write(root, {"old.txt": markers + "c\n", "guide.md": f"Title\n=======\n```\n{markers}```\n"})
    write(root, {"pay.py": markers, "uv.lock": markers})
    read = scope(root)
    assert read.conflicts == ["pay.py", "uv.lock"]
    assert read.files[-1].conflicts == (1, 5)


def test_a_name_that_is_not_utf8_is_listed_and_never_safe(root):
    write(root, {os.fsdecode(b"caf\xe9.py"): "x\n"})
    assert listed(scope(root)) == ([], {"caf\\xe9.py": "its name is not UTF-8!"})


@pytest.fixture
def library(root, tmp_path):
    source = repository(tmp_path / "library", {"a.py": "a\n", "b.py": "b\n", ".gitignore": "*.o\n"})
    git(root, "submodule", "add", str(source), "library")
    commit(root, {})
    return root / "library"


@pytest.mark.parametrize("name", ["a.py", "new.py"])
def test_uncommitted_work_in_a_submodule_is_never_safe(root, library, name):
    write(library, {"built.o": "ignored", "b.py": "b\n"})
    assert listed(scope(root)) == ([], {})
    write(library, {name: "edited\n"})
    assert [(omission.path, omission.unread) for omission in scope(root).omitted] == [("library", True)]


def test_edits_inside_a_submodule_can_be_taken_back(root, library):
    write(library, {"notes.txt": "the user's\n"})
    trees, files = Trees(root), contents(library)
    before = trees.freeze()
    (library / "notes.txt").unlink()
    (library / "b.py").unlink()
    write(library, {"a.py": "edited\n", "new.py": "new\n"})
    revert(trees, [(before, trees.freeze())])
    assert contents(library) == files


@pytest.mark.parametrize(
    ("kind", "paths"),
    [
        ("source", "pay.py Makefile src/testimony.py latest.go .eslintrc.js docs/conf.py bin/run"),
        ("test", "test_pay.py tests/data.json pay_test.go pay.spec.ts PayTest.java conftest.py"),
        ("docs", "README.md LICENSE docs/usage.txt tests/README.md"),
        ("data", "package.json .gitignore .github/workflows/ci.yml logo.png requirements.txt"),
    ],
)
def test_a_files_kind_is_told_by_its_path(kind, paths):
    assert {path: kind_of(path) for path in paths.split()} == dict.fromkeys(paths.split(), kind)


def test_a_script_is_source_whatever_its_name():
    assert kind_of("notes.txt", "#!/bin/sh\n") == "source"
