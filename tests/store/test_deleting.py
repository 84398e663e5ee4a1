from support import debates

import rebut
from rebut import delete


def test_a_deleted_debate_leaves_no_text_in_the_log_and_the_others_keep_their_order(project):
    topics = ("First", "Confidential", "Third", "Fourth")
    ids = [
        debates.begin("duel", debates.prepare(project) if n == 0 else project, topic=t).id
        for n, t in enumerate(topics)
    ]
    delete(ids.pop(1))
    assert not [file for file in project.glob(".rebut/log.db*") if b"Confidential" in file.read_bytes()]
    assert [debate.id for debate in rebut.debates()] == ids[::-1]
