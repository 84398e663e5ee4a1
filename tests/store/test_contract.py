"""The promises of `rebut.store.protocols`, which every backend keeps."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support.checkouts import write

from rebut.git.frozen import Trees
from rebut.store.protocols import ENGINE, Conflict, Row, Summary

A, B, C = (Row("Said", f'{{"word": "{word}"}}') for word in ("a", "ü", "\\u0000"))


def summary(id="one", **fields):
    usual = {
        "format": "duel",
        "title": "A plan",
        "created": "2026-01-01T00:00:00+00:00",
        "record": f"{id}.md",
    }
    return Summary(id=id, **usual | fields)


def ids(summaries):
    return [summary.id for summary in summaries]


def test_an_empty_store_holds_nothing(connect):
    log = connect().log
    assert (log.read("one"), log.summary("one"), log.summaries(), log.find()) == ([], None, [], [])
    assert log.kept_result("one") is None


def test_another_process_reads_what_was_appended(connect):
    writer, reader = connect().log, connect().log
    latest = summary(turns=1, needs=["ann"], deadline=1.5, headline={"odd": "\0 ü"})
    writer.append(summary(), 0, [A, B])
    writer.append(latest, 2, [C])
    assert (reader.read("one"), reader.read("one", after=2), reader.read("one", after=3)) == (
        [A, B, C],
        [C],
        [],
    )
    assert reader.summary("one") == latest


@pytest.mark.parametrize("after", [0, 1, 3])
def test_an_append_to_another_length_changes_nothing(connect, after):
    log = connect().log
    log.append(summary(), 0, [A, B])
    with pytest.raises(Conflict):
        log.append(summary(turns=9), after, [C])
    assert (log.read("one"), log.summary("one")) == ([A, B], summary())


def test_writers_who_race_lose_and_double_nothing(connect):
    logs = [connect().log, connect().log] * 2

    def write_five(writer):
        log, left = logs[writer], list(range(5))
        while left:
            with suppress(Conflict):
                log.append(summary(), len(log.read("one")), [Row("Said", f"[{writer}, {left[-1]}]")])
                left.pop()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_five, range(4)))
    assert len(rows := logs[0].read("one")) == len(set(rows)) == 20


def test_a_prefix_is_plain_text_and_gives_the_oldest_first(connect):
    log = connect().log
    for id in ("a_2", "ab", "a_1", "b"):
        log.append(summary(id), 0, [A])
    assert (ids(log.summaries("a_")), ids(log.summaries("%"))) == (["a_2", "a_1"], [])


@pytest.mark.parametrize("field", ["format", "key", "lineage", "record", "stage"])
def test_a_query_gives_the_newest_first_and_follows_changes(connect, field):
    log, wanted = connect().log, {field: "plan.md\n'ü' %"}
    for id, fields in [("c", wanted), ("other", {}), ("a", wanted), ("b", wanted)]:
        log.append(summary(id, **fields), 0, [A])
    log.append(summary("c", **wanted), 1, [B])
    assert (ids(log.find(**wanted)), ids(log.find(**wanted, limit=1))) == (["b", "a", "c"], ["b"])
    log.append(summary("b"), 1, [B])
    assert ids(log.find(**wanted)) == ["a", "c"]


def test_a_flag_is_a_headline_field_that_is_true(connect):
    log = connect().log
    for n, value in enumerate([True, 2, "human", ["F1"], False, 0, "", [], None]):
        log.append(summary(str(n), headline={"waived": value}), 0, [A])
    assert ids(log.find(format="duel", flag="waived")) == ["3", "2", "1", "0"]
    assert log.find(format="verify", flag="waived") == log.find(flag="other") == []


def test_a_result_is_kept_until_the_next_event(connect):
    log = connect().log
    log.append(summary(), 0, [A])
    log.keep_result("one", 1, {"outcome": "SAFE"})
    assert connect().log.kept_result("one") == {"outcome": "SAFE"}
    log.append(summary(), 1, [B])
    log.keep_result("one", 1, {"outcome": "SAFE"})
    assert log.kept_result("one") is None


def test_a_result_is_not_served_to_another_release(connect, monkeypatch):
    log = connect().log
    log.append(summary(), 0, [A])
    log.keep_result("one", 1, {"outcome": "SAFE"})
    monkeypatch.setattr(f"{type(log).__module__}.RELEASE", "9.0.0")
    assert log.kept_result("one") is None


def test_a_deleted_debate_frees_its_id(connect):
    log = connect().log
    log.append(summary(), 0, [A, B])
    log.delete("one")
    assert (log.read("one"), log.find()) == ([], [])
    log.append(summary(), 0, [C])
    assert log.read("one") == [C]


@pytest.mark.parametrize("connect", ["sqlite"], indirect=True)  # On a team, a debate has a job instead.
def test_a_lease_has_one_holder_until_it_is_left(connect):
    mine, theirs = connect().leases, connect().leases
    with mine.lease("one", ENGINE):
        assert (theirs.is_leased("one", ENGINE), theirs.lease("one", ENGINE)) == (True, None)
        assert not theirs.is_leased("one", "ann") and not theirs.is_leased("two", ENGINE)
    with theirs.lease("one", ENGINE):
        assert mine.is_leased("one", ENGINE)
    assert not mine.is_leased("one", ENGINE)


def test_an_exclusive_name_has_one_holder_at_a_time(connect):
    steps = []

    def hold(leases):
        with leases.exclusive("duels"):
            steps.append("in")
            time.sleep(0.01)
            steps.append("out")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(hold, [connect().leases for _ in range(3)]))
    assert steps == ["in", "out"] * 3


async def test_a_waiter_hears_of_another_processs_append(connect):
    mine, theirs = connect(), connect()
    theirs.log.append(summary(), 0, [A])
    asyncio.get_running_loop().call_later(0.1, theirs.log.append, summary(), 1, [B])
    async with asyncio.timeout(60):
        while mine.log.read("one") == [A]:
            await mine.notifier.wait("one", None)


def test_a_tree_that_was_put_is_read_by_another_process(connect, project):
    tree = Trees(write(project, {"a.py": "A = 1\n", "deep/b.bin": b"\0\xff"})).freeze()
    connect().trees.put(tree)
    assert connect().trees.get(tree).read_many(tree, ["a.py", "deep/b.bin"]) == {
        "a.py": b"A = 1\n",
        "deep/b.bin": b"\0\xff",
    }
