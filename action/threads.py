"""Gives the fingerprints of the pull request's open threads as the step's output."""

import os
import sys
from pathlib import Path

from rebut.errors import RebutError
from rebut.github.pulls import open_threads, pull_request
from rebut.text.quoting import one_line

root = Path.cwd()
try:
    fingerprints = open_threads(root, pull_request(root, os.environ["PULL_URL"]))
except RebutError as error:
    print(f"::error::The open threads could not be read, so a proof may be missing. {one_line(str(error))}")
    sys.exit(4)
with Path(os.environ["GITHUB_OUTPUT"]).open("a") as output:
    output.write(f"fingerprints={' '.join(fingerprints)}\n")
