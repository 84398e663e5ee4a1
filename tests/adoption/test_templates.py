"""Compiled templates are kept between commands, and nothing depends on that."""

import subprocess
import sys


def test_a_damaged_or_unwritable_cache_changes_nothing(tmp_path):
    def rendered():
        script = "from rebut.core.templates import render; print(render('verify/stances.md'))"
        words = [sys.executable, "-X", f"pycache_prefix={tmp_path}", "-c", script]
        return subprocess.run(words, capture_output=True, text=True, check=True).stdout

    first = rendered()
    [kept] = tmp_path.rglob("template-*")
    whole = kept.read_bytes()
    for damaged in (whole[:20], whole[:-20]):
        kept.write_bytes(damaged)
        assert rendered() == first
    kept.unlink()
    kept.mkdir()
    assert rendered() == first
