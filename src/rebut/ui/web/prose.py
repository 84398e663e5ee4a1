"""Agents' Markdown as HTML that holds no tag of theirs, loads nothing, and cannot pass for the page's own."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from string import ascii_letters, digits

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from rebut.core.quoting import printable

MAX_CHARS = 100_000
"""Longer text is shown whole, but as it was typed: parsing it would hold up the page."""

_OPERAND_ENDS = set(f"{ascii_letters}{digits})]")


def blocks(text: str) -> Markup:
    text = printable(text)
    if len(text) > MAX_CHARS:
        return Markup('<div class="prose typed">{}</div>').format(text)
    return Markup('<div class="prose">{}</div>').format(_html(_parser().parse(text)))


def phrase(text: str) -> Markup:
    """For a place that has no room for paragraphs."""
    text = printable(text)
    return Markup.escape(text) if len(text) > MAX_CHARS else _html(_parser().parseInline(text))


def _html(tokens: Sequence[Token]) -> Markup:
    _restrict(tokens)
    # An entity can spell a control character, so the output is cleaned as well as the input.
    return Markup(printable(_parser().renderer.render(tokens, _parser().options, {})))


def _restrict(tokens: Sequence[Token]) -> None:
    is_code: list[bool] = []
    for before, token in pairwise([Token("start", "", 0), *tokens]):
        if token.tag in ("em", "strong"):
            # Among programmers, __init__ and a*b*c are far more often code than emphasis.
            if token.nesting > 0:
                is_code.append(token.markup == "__" or before.content[-1:] in _OPERAND_ENDS)
            if is_code[-1] if token.nesting > 0 else is_code.pop():
                _as_text(token, token.markup)
        elif token.type == "image":
            _as_text(token, f"[image: {token.content or token.attrs['src']}]")
        elif token.type == "link_open":
            token.attrs = {"href": token.attrs["href"], "title": token.attrs["href"], "rel": "noreferrer"}
        elif token.type.startswith("heading_"):
            token.tag = "h5"
        elif token.type in ("th_open", "td_open"):
            token.attrs = {}
        _restrict(token.children or ())


def _as_text(token: Token, text: str) -> None:
    token.type, token.content, token.children = "text", text, None


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://"))


@cache
def _parser() -> MarkdownIt:
    return _Parser("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
