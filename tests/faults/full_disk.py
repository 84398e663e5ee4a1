"""Run on a small disk: FORMAT DISK SPARE_BYTES... For each, fill the disk, debate, make room, and go on."""

import json
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import debates

import rebut


def trial(format, disk, spare, expected):
    root, filler = debates.prepare(disk / "project"), disk / "filler"
    filler.write_bytes(bytes(shutil.disk_usage(disk).free - spare))
    try:
        error = (result := debates.begin(format, root)).status != "complete" and result.reason
    except rebut.RebutError as raised:
        error = str(raised)
    filler.unlink()
    if not (begun := rebut.debates(root=root)):
        result = debates.begin(format, root)
    else:
        result = rebut.show(begun[0].id, root=root) if begun[0].outcome else debates.resume(begun[0].id, root)
    ignored = (root / ".rebut/.gitignore").read_text() == "*\n"
    shutil.rmtree(root)
    return {"spare": spare, "error": error, "whole": ignored and debates.said(result) == expected}


if __name__ == "__main__":
    format, disk, *spares = sys.argv[1:]
    expected = debates.said(debates.begin(format, debates.prepare(Path(disk, "project"))))
    shutil.rmtree(Path(disk, "project"))
    print(json.dumps([trial(format, Path(disk), int(spare), expected) for spare in spares]))
