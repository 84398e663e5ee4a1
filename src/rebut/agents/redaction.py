"""Providers and programs echo keys in their errors, and errors end up in the log."""

import os
import re

from rebut.core.quoting import one_line

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/@\s]+@")
_SHORTEST_KEY = 8
_LONGEST_CAUSE = 500


def redacted(cause: str, *keys: str) -> str:
    """One short line, without `keys` or any key of the environment."""
    secrets = {*keys, *(value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name))}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_KEY:
            cause = cause.replace(secret, "[key]")
    return one_line(_PASSWORD_IN_URL.sub("", cause))[:_LONGEST_CAUSE].rstrip(". ")
