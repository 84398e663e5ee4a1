"""`kill -9` at random moments."""

import json
import signal
import time
from itertools import count

import pytest
from support import debates
from support.command import eventually

import rebut


class Acknowledgements(rebut.Watcher):
    def __init__(self, shared):
        self.shared = shared

    def update(self, debate):
        self.shared.value = len(debate.turns)


def go_on(format, root, acknowledged):
    watcher = Acknowledgements(acknowledged)
    if begun := rebut.debates(root=root):
        debates.resume(begun[0].id, root, watcher=watcher)
    else:
        debates.begin(format, root, watcher=watcher)


def record_files(root):
    folders = (root / name for name in (".rp1", ".ratchet", ".rebut/logs"))
    return sorted(path for folder in folders for path in folder.rglob("*") if path.is_file())


def assert_whole(path):
    text = path.read_text()
    assert text.endswith("\n") or path.suffix == ".jsonl", path
    for document in {".json": [text], ".sarif": [text], ".jsonl": text.splitlines()}.get(path.suffix, []):
        json.loads(document)


@pytest.mark.parametrize("format", debates.FORMATS)
def test_no_kill_loses_or_doubles_a_turn_or_tears_a_record(format, tmp_path, size, dice, forks):
    debates.begin(format, debates.prepare(tmp_path / "warm-up"))
    untouched, began = debates.prepare(tmp_path / "untouched"), time.monotonic()
    expected = debates.begin(format, untouched)
    seconds, kills, projects = time.monotonic() - began, 0, count()
    while kills < size(8, 250):
        root, acknowledged = debates.prepare(tmp_path / str(next(projects))), forks.RawValue("i", 0)
        for tries in count(1):
            child = forks.Process(target=go_on, args=(format, root, acknowledged))
            child.start()
            child.join(dice.uniform(0, seconds * (0.5 + tries / 10)))
            child.kill()
            child.join()
            assert child.exitcode in (0, -signal.SIGKILL)
            kills += child.exitcode != 0
            for path in record_files(root):
                if not path.name.startswith("."):
                    assert_whole(path)
            listed = settled_list(root)
            assert sum(debate.turns for debate in listed) >= acknowledged.value
            if listed and listed[0].status == "complete":
                break
        [debate] = listed
        result = rebut.show(debate.id, root=root)
        assert (result.outcome, debates.said(result)) == (expected.outcome, debates.said(expected))
        assert len(record_files(root)) == len(record_files(untouched)), record_files(root)


def settled_list(root):
    # A program that was being started holds the leases until its exec, an instant after the kill.
    eventually(lambda: all(debate.status != "running" for debate in rebut.debates(root=root)))
    return rebut.debates(root=root)
