"""Which two trees a change lies between."""

import os

import pytest
from support.checkouts import commit, contents, git, repository, write

from rebut.errors import InputError
from rebut.git import GitError
from rebut.git.frozen import Trees
from rebut.git.repository import Repository
from rebut.git.revisions import is_range, resolve


@pytest.fixture
def root(tmp_path):
    """On `topic`, which left `main` before its last commit, with one staged and one untracked file."""
    root = repository(tmp_path / "project", {"lib/a.py": "one\n", "gone.py": "gone\n"})
    git(root, "branch", "topic")
    commit(root, {"later.py": "later\n"})
    git(root, "switch", "topic")
    write(root, {"lib/a.py": "two\n"})
    git(root, "commit", "--all", "--message", "Count to two\n\nOne was too few.")
    git(root, "add", write(root, {"staged.py": "staged\n"}) / "staged.py")
    return write(root, {"untracked.py": "untracked\n"})


def changed(root, **asked):
    trees = Trees(root)
    revision = resolve(trees, **asked)
    trees.diff(revision.base_tree, revision.tree)
    return [change.path for change in trees.changes(revision.base_tree, revision.tree)]


def clone(root, *options):
    git(root, "config", "uploadpack.allowFilter", "true")
    git(root.parent, "clone", *options, root.as_uri(), "clone")
    git(root.parent / "clone", "remote", "set-head", "origin", "main")
    return root.parent / "clone"


@pytest.mark.parametrize(
    ("asked", "paths"),
    [
        ({}, ["lib/a.py", "staged.py", "untracked.py"]),
        ({"base": "HEAD"}, ["staged.py", "untracked.py"]),
        ({"committed": True}, ["lib/a.py"]),
        ({"staged": True}, ["staged.py"]),
        ({"staged": True, "base": "main"}, ["lib/a.py", "staged.py"]),
        ({"head": "topic"}, ["lib/a.py"]),
        ({"head": "main"}, ["later.py"]),
        ({"head": "main..topic"}, ["lib/a.py"]),
        ({"head": "topic...main"}, ["later.py"]),
        ({"base": "main.."}, ["lib/a.py"]),
    ],
    ids=str,
)
def test_each_way_to_name_a_change_leaves_the_checkout_alone(root, asked, paths):
    before = contents(root, times=True)
    assert changed(root, **asked) == paths
    assert contents(root, times=True) == before


def test_a_revision_tells_its_commits_branch_and_messages(root):
    git(root, "switch", "main")
    revision = resolve(Trees(root), head="topic")
    assert (revision.branch, revision.base_name) == ("topic", "main")
    assert (revision.base_commit, revision.head_commit) == tuple(
        git(root, "rev-parse", "main^", "topic").split()
    )
    assert revision.messages == ("Count to two\n\nOne was too few.",)


def test_without_a_comparison_there_is_no_base_and_no_need_of_git(root, tmp_path):
    assert resolve(Trees(root), compare=False).base_tree is None
    assert resolve(Trees(write(tmp_path / "plain", {"a.py": "a"})), compare=False).base_tree is None


def test_the_staged_change_holds_deletions_and_no_later_edit(root):
    git(root, "rm", "gone.py")
    git(root, "add", "--intent-to-add", "untracked.py")
    write(root, {"staged.py": "edited since\n"})
    assert changed(root, staged=True) == ["gone.py", "staged.py"]
    tree = resolve(Trees(root), staged=True).tree
    git(root, "reset", "--hard")
    git(root, "gc", "--prune=now")
    assert Trees(root).read(tree, "staged.py") == b"staged\n"


def test_in_a_hook_the_staged_change_is_what_git_is_about_to_commit(root, monkeypatch):
    index = root / ".git/index"
    kept = index.read_bytes()
    git(root, "add", "untracked.py")
    index.rename(root / ".git/next-index.lock")
    index.write_bytes(kept)
    monkeypatch.setenv("GIT_INDEX_FILE", ".git/next-index.lock")
    assert changed(root, staged=True) == ["staged.py", "untracked.py"]


def test_the_first_commit_is_compared_with_nothing(tmp_path):
    git(write(repository(tmp_path), {"a.py": "a", "b.py": "b"}), "add", "a.py")
    assert (changed(tmp_path, staged=True), changed(tmp_path)) == (["a.py"], ["a.py", "b.py"])


def test_a_main_that_is_behind_its_remote_blames_nobody_elses_commits(root):
    mine = clone(root, "--branch=main")
    git(mine, "switch", "--create", "mine")
    git(mine, "branch", "--force", "main", "main^")
    commit(mine, {"mine.py": "mine\n"})
    assert changed(mine, base="main") == changed(mine) == ["mine.py"]
    assert "main is behind origin/main" in resolve(Trees(mine), base="main").notes[0]
    assert changed(mine, base="heads/main") == ["later.py", "mine.py"]


def test_on_the_main_branch_the_change_is_what_was_not_pushed(root):
    commit(mine := clone(root, "--branch=main"), {"mine.py": "mine\n"})
    assert changed(mine) == ["mine.py"]


def test_the_lack_of_a_main_branch_is_told(root):
    git(root, "branch", "--move", "main", "stable")
    assert "No main branch" in resolve(Trees(root)).notes[0]


def test_a_project_that_is_one_folder_says_what_changed_outside_it(root):
    write(root, {"gone.py": "edited\n"})
    (note,) = resolve(Trees(root / "lib")).notes
    assert "Only lib/ is judged. Changes outside it are left out: gone.py, staged.py, untracked.py." in note
    assert resolve(Trees(root / "lib"), committed=True).notes == ()
    assert resolve(Trees(root / "lib")).outside == ("gone.py", "staged.py", "untracked.py")
    assert resolve(Trees(root)).outside == ()


def at_tip(root, **asked):
    trees = Trees(root)
    return sorted(trees.nodes(resolve(trees, **asked).tip_tree))


def test_the_tip_is_the_base_branch_as_it_is_now_or_the_commit_that_was_named(root):
    assert at_tip(root) == at_tip(root, base="main") == ["gone.py", "later.py", "lib/a.py"]
    assert at_tip(root, base="main^") == at_tip(root, staged=True) == ["gone.py", "lib/a.py"]


def test_the_tip_is_the_branch_or_its_remote_copy_whichever_is_ahead(root):
    mine = clone(root)
    git(mine, "branch", "main", "origin/main^")
    assert "later.py" in at_tip(mine)
    git(mine, "branch", "--force", "main", "origin/main")
    git(mine, "update-ref", "refs/remotes/origin/main", "main^")
    assert "later.py" in at_tip(mine)


@pytest.mark.parametrize("name", ["both.py", "renamed.py"])
@pytest.mark.parametrize("renamer", ["main", "topic"])
def test_during_a_merge_a_colleagues_lines_are_part_of_the_base(tmp_path, name, renamer):
    text = "".join(f"line {n}\n" for n in range(30))
    root = repository(tmp_path, {"both.py": text, "gone.py": "gone\n"})
    git(root, "branch", "topic")
    git(root, "rm", "gone.py")
    for branch, line in (("main", "line 2\n"), ("topic", "line 20\n")):
        git(root, "switch", branch)
        write(root, {"both.py": text.replace(line, f"{branch}\n"), f"{branch}.py": branch})
        if branch == renamer:
            (root / "both.py").rename(root / name)
        commit(root, {})
    git(root, "merge", "--no-commit", "main")
    assert changed(root, staged=True) == []
    assert "main.py" not in changed(root) + changed(root, staged=True, base="main")
    git(write(root, {name: (root / name).read_text() + "mine\n"}), "add", name)
    before, trees = contents(root, times=True), Trees(root)
    revision = resolve(trees, staged=True)
    rows = trees.diff(revision.base_tree, revision.tree).split("\n")[4:]
    assert [row for row in rows if row.startswith(("+", "-"))] == ["+mine"]
    assert contents(root, times=True) == before


def test_ancestors_are_told_from_other_commits_and_from_those_that_are_gone(root):
    first, later, topic = git(root, "rev-parse", "main^", "main", "topic").split()
    commits, ancestors = (
        [first, later, topic, *(f"{n:040x}" for n in range(1, 1_000))],
        Repository.at(root).ancestors,
    )
    assert ancestors(commits, "topic") == {first, topic}
    assert ancestors(commits, "topic", since="main") == {topic}
    assert ancestors(commits[3:], "topic") == set()
    with pytest.raises(GitError):
        ancestors(commits, "f" * 40)


@pytest.mark.parametrize("omitted", ["blob:none", "tree:0"])
@pytest.mark.parametrize("folder", [".", "lib"])
def test_a_partial_clone_fetches_what_it_lacks(root, omitted, folder):
    partial = clone(root, f"--filter={omitted}")
    refs = git(partial, "for-each-ref")
    assert changed(partial / folder) == [os.path.relpath("lib/a.py", folder)]
    assert git(partial, "for-each-ref") == refs


@pytest.mark.parametrize("omitted", ["blob:none", "tree:0"])
def test_a_partial_clone_that_cannot_fetch_gets_advice_that_works(root, omitted):
    partial = clone(root, f"--filter={omitted}")
    away = root.rename(root.with_name("away"))
    with pytest.raises(InputError, match="partial clone") as refusal:
        changed(partial)
    away.rename(root)
    git(partial, *str(refusal.value).split("`")[1].split()[1:])
    root.rename(away)
    assert changed(partial) == ["lib/a.py"]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"head": "topik"}, "The head 'topik' is not .* Did you mean topic"),
        ({"head": "--all"}, "is not a branch"),
        ({"head": "mian..topic"}, "Did you mean main"),
        ({"head": "main..topic", "base": "main"}, "names both ends"),
        ({"head": "topic", "staged": True}, "exclude each other"),
        ({"committed": True, "staged": True}, "exclude each other"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_change_that_cannot_be_found_is_refused(root, asked, message):
    with pytest.raises(InputError, match=message):
        resolve(Trees(root), **asked)


def test_a_range_is_told_from_a_path_and_a_question(root):
    words = ["main..topic", "main...", "main..topik", "../other", "Is main...safe?", "hmm...why"]
    assert [word for word in words if is_range(word, Trees(root))] == words[:3]
