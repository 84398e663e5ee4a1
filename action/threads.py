"""Gives the fingerprints of the pull request's open threads as the step's output."""

import os
from pathlib import Path

from rebut.github.pulls import open_threads, pull_request

root = Path.cwd()
fingerprints = open_threads(root, pull_request(root, os.environ["PULL_URL"]))
with Path(os.environ["GITHUB_OUTPUT"]).open("a") as output:
    output.write(f"fingerprints={' '.join(fingerprints)}\n")
