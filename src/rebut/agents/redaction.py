"""Providers and programs echo keys in their errors, and errors end up in the log."""

import os
import re
from collections.abc import Iterable

from rebut.text.quoting import one_line

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/@\s]+@")
_SHORTEST_KEY = 8
_LONGEST_CAUSE = 500


def named_like_keys(variables: Iterable[str]) -> list[str]:
    return list(filter(_SECRET_NAME.search, variables))


def without_keys(text: str, *keys: str) -> str:
    """One line, without `keys` or any key of the environment."""
    secrets = {*keys, *(os.environ[name].strip() for name in named_like_keys(os.environ))}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_KEY:
            text = text.replace(secret, "[key]")
    return one_line(_PASSWORD_IN_URL.sub("", text))


def redacted(cause: str, *keys: str) -> str:
    """The same, cut short to stand inside a sentence."""
    return without_keys(cause, *keys)[:_LONGEST_CAUSE].rstrip(". ")
