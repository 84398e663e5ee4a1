"""The read and write tools."""

import os
import subprocess

import pytest
from support.checkouts import contents, write

from rebut.core.steps import Access
from rebut.errors import InputError
from rebut.git.frozen import Trees
from rebut.sandbox import find_sandbox


@pytest.fixture
async def plain(root, tmp_path):
    write(tmp_path, {"outside.txt": "private"})
    write(root, {"image.png": b"\x89PNG\0\0\0\1", ".ratchet/workflow.yaml": "guards"})
    links = {
        "out": "../outside.txt",
        "up": tmp_path,
        "alias": ".env",
        "loop": "loop",
        "near": "lib",
        "r": ".ratchet",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe")
    return await find_sandbox(root, unconfined=True)


@pytest.fixture(params=["frozen", "live"])
def seat(plain, root, request):
    return plain.workspace(Access.READ, Trees(root).freeze() if request.param == "frozen" else None)


def test_a_file_is_read_by_any_path_that_stays_inside(seat, root):
    assert {
        seat.read(path) for path in ("lib/b.py", "./near/b.py", "lib/../lib/b.py", f"{root}/lib/b.py")
    } == {"two\n"}
    assert {"a.py", "draft.py", "lib/b.py"} <= set(seat.paths())
    assert not {".env", "lib/tls.key", ".git/config"} & set(seat.paths())


def test_each_refusal_says_why(seat, tmp_path):
    refusals = {
        "outside the project": ["../outside.txt", f"{tmp_path}/outside.txt", "out", "up/outside.txt"],
        "hidden": [".env", "alias", "near/tls.key", ".git/config", "lib/../.rebut/x", ".GIT/config"],
        "loop of links": ["loop"],
        "folder": ["lib", "", "."],
        "binary": ["image.png"],
        "Did you mean draft.py": ["darft.py"],
        "not a file": ["pipe", "a.py/x"],
        "cannot be the path": ["a\0", "x" * 5000, "\ud800"],
    }
    for reason, paths in refusals.items():
        for path in paths:
            with pytest.raises(InputError, match=reason):
                seat.read(path)


def test_a_frozen_tree_is_read_and_not_the_disk(plain, root):
    seat = plain.workspace(Access.RUN, Trees(root).freeze())
    write(root, {"a.py": "later"})
    assert seat.read("a.py") == "VALUE = 1\n"


def test_only_the_generative_seat_writes(plain, root):
    for access in (Access.READ, Access.RUN):
        with pytest.raises(InputError, match="may not change"):
            plain.workspace(access).write("a.py", "x")
    (root / "a.py").chmod(0o750)
    plain.workspace(Access.WRITE).write("a.py", "edited")
    plain.workspace(Access.WRITE).write("new/deep/c.py", "new")
    assert ((root / "a.py").read_text(), (root / "new/deep/c.py").read_text()) == ("edited", "new")
    assert (root / "a.py").stat().st_mode & 0o777 == 0o750


def test_it_never_writes_what_is_protected(plain, tmp_path):
    before = contents(tmp_path)
    protected = [".git/hooks/x", ".rebut/x", ".ratchet/x", "r/workflow.yaml", ".env", "alias", "new.pem"]
    for path in [*protected, "../x", "out", "up/x", "lib", "a.py/x", "x" * 300]:
        with pytest.raises(InputError):
            plain.workspace(Access.WRITE).write(path, "x")
    assert contents(tmp_path) == before


def test_reading_many_files_starts_no_process_for_each(root, sandbox, monkeypatch):
    write(root, {f"many/{n}.py": f"{n}\n" for n in range(50)} | {"many/image.png": b"\x89PNG\0\0"})
    seat = sandbox.workspace(Access.RUN, Trees(root).freeze())
    paths, started, start = [*seat.paths(), "lib/tls.key"], [], subprocess.Popen.__init__
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *a, **k: started.append(a) or start(*a, **k))
    texts = dict(seat.read_many(paths))
    assert set(paths) - set(texts) == {"many/image.png", "lib/tls.key"}
    assert (texts["many/7.py"], len(started)) == ("7\n", 1)
