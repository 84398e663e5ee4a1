"""The four files that tools written for moamcp expect of a debate."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from rebut.core.debate import Debate

Json = Mapping[str, Any]


def archive(
    debate: Debate,
    folder: str,
    *,
    agents: Mapping[str, Json],
    lines: Sequence[Json],
    result: Json,
    board: Sequence[Json] = (),
) -> dict[str, str]:
    created = debate.opened.at.isoformat()
    seats = {name: {"id": name, **facts, "initialized_at": created} for name, facts in agents.items()}
    finished = debate.closed.at.isoformat() if debate.closed else None
    files = {
        "probe.json": document({"task_id": debate.id, "created_at": created, "agents": seats}),
        "events.jsonl": _lines(lines),
        "result.json": document(
            {"task_id": debate.id, **result, "turns": len(lines), "finished_at": finished}
        ),
        "board.jsonl": _lines(board),
    }
    return {f"{folder}/{name}": text for name, text in files.items()}


def document(value: Json) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def _lines(values: Sequence[Json]) -> str:
    # ASCII, because many readers also split lines at separators that JSON leaves unescaped.
    return "".join(json.dumps(value) + "\n" for value in values)
