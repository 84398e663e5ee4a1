"""Events to rows of the log, and back."""

import json

from rebut.core.debate import Debate
from rebut.core.events import COMMON_EVENTS, Event, TurnAccepted
from rebut.store.sqlite.locks import ENGINE
from rebut.store.sqlite.log import Row
from rebut.store.summary import Summary


def encode(event: Event) -> Row:
    return Row(type(event).__name__, event.model_dump_json())


def decode(row: Row, rules: type[Debate]) -> Event:
    kind = {kind.__name__: kind for kind in (*COMMON_EVENTS, *rules.own_events)}[row.kind]
    fields = json.loads(row.body)
    if kind is TurnAccepted:
        fields["turn"] = rules.phases[fields["phase"]].model_validate(fields["turn"])
    return kind.model_validate(fields)


def summarize(debate: Debate) -> Summary:
    seated = [due.seat for due in debate.due if not debate.seats[due.seat].is_open]
    return Summary(
        id=debate.id,
        format=debate.format,
        title=debate.title,
        created=debate.opened.at.isoformat(timespec="seconds"),
        record=debate.record,
        turns=len(debate.turns),
        stage=debate.closed.outcome if debate.closed else debate.stage,
        outcome=debate.closed.outcome if debate.closed else None,
        key=debate.key,
        stopped=debate.interruption is not None,
        needs=[ENGINE] if debate.engine_task else seated,
        deadline=deadline.timestamp() if (deadline := debate.deadline) else None,
        headline=debate.headline(),
    )
