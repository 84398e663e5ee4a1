"""A duel's turn, put together from a small model's answers to one short question at a time.

The critic raises an objection, the defender answers it, and the critic tests that answer and raises the
next. Questions about the same exchange are asked in a row, so that the model reads it once.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rebut.core.events import TurnAccepted
from rebut.core.evidence import Quote
from rebut.core.interview import Respondent
from rebut.core.model import within
from rebut.core.steps import Due
from rebut.core.templates import render
from rebut.formats.duel.sentences import Sentence, sentences
from rebut.formats.duel.turns import Argument, DuelTurn, Stance

if TYPE_CHECKING:
    from rebut.formats.duel.rules import Duel

# One for each try at saying something new. After a refusal the first is skipped.
_TEMPERATURES = (0.2, 0.8, 1.1)
_REPEATS_FROM = 0.8
_NEARNESS = {Stance.DISSENTING: -1, Stance.CONVERGING: 1, Stance.ACCEPTING_CONSENSUS: 2}
# What the model may call the other's point, and the stance that follows.
_VERDICTS = {
    " valid": Stance.ACCEPTING_CONSENSUS,
    " good": Stance.ACCEPTING_CONSENSUS,
    " partially valid": Stance.CONVERGING,
    " incomplete": Stance.CONVERGING,
    " not valid": Stance.DISSENTING,
    " wrong": Stance.DISSENTING,
}


@dataclass(frozen=True)
class _Matter:
    """What a question is about: a sentence of the document, and who said what of it."""

    about: Sentence | None = None
    exchange: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class _Question:
    prompt: str
    lead: str
    """Steers the answer, but is no part of it."""
    opening: str


async def interview(duel: "Duel", due: Due, respondent: Respondent) -> dict[str, Any]:
    return await _Interview(duel, due.seat, respondent).turn()


class _Interview:
    def __init__(self, duel: "Duel", seat: str, respondent: Respondent) -> None:
        excerpt = duel.excerpt(duel.seats[seat])
        self._duel = duel
        self._seat = seat
        self._respondent = respondent
        self._critic = duel.is_critic(seat)
        self._document = "\n".join(passage.text for passage in excerpt.shown)
        self._sentences = sentences(excerpt)
        self._temperatures = _TEMPERATURES[bool(duel.refusals(seat)) :]
        self._claims = [argument.claim for said in duel.turns for argument in said.turn.arguments]
        self._quoted = [quote.text for said in duel.turns for quote in within(said.turn, Quote)]

    async def turn(self) -> dict[str, Any]:
        turn = await (self._answer(self._duel.turns[-1]) if self._duel.turns else self._open())
        about = await self._pick()
        claim = await self._claim(self._question("argue", _Matter(about)))
        return turn | {"new_argument": {"claim": claim, "evidence": [self._quote(about)]}}

    async def _open(self) -> dict[str, Any]:
        """There is nobody to answer yet, so nobody to take a stance toward or to block."""
        agreement = await self._say(self._question("agree", _Matter()))
        about = await self._pick()
        claim = await self._claim(self._question("argue", _Matter(about)))
        matter = _Matter(about, (("Critic", claim),))
        return {
            "stance": Stance.OPEN_TO_DEBATE,
            "position": await self._say(self._question("position", matter)),
            "counterpoints": [{"addresses": about.text, "claim": claim, "evidence": [self._quote(about)]}],
            "agreements": [agreement],
            "unresolved": await self._unresolved(matter, blocking=False),
        }

    async def _answer(self, said: TurnAccepted[DuelTurn]) -> dict[str, Any]:
        theirs = said.turn.counterpoints[0] if self._critic else said.turn.new_argument
        about = self._cited_by(theirs) or await self._pick()
        objection = self._duel.turns[-2].turn.new_argument if self._critic else theirs
        fix = [("Author", theirs.claim)] if self._critic else []
        matter = _Matter(about, (("Critic", objection.claim), *fix))

        stance = list(_VERDICTS.values())[await self._choose("verdict", matter, list(_VERDICTS))]
        accepts = stance is Stance.ACCEPTING_CONSENSUS
        blocking = not accepts and bool(await self._choose("blocking", matter, [" minor", " serious"]))
        reply = await self._claim(self._question("reply", matter))
        evidence = [self._quote(about), {"kind": "turn", "number": said.number}]
        return {
            "stance": stance,
            "position": await self._say(self._question("position", matter)),
            "counterpoints": [{"addresses": theirs.claim, "claim": reply, "evidence": evidence}],
            "agreements": [await self._say(self._question("agree", matter))],
            "unresolved": await self._unresolved(matter, blocking=blocking),
            "why_changed": await self._why(stance, matter),
        }

    async def _unresolved(self, matter: _Matter, *, blocking: bool) -> list[dict[str, Any]]:
        """The seat's earlier questions stay open: nobody answered them, and the summary reads last turns."""
        question = await self._say(self._question("open", matter))
        own = [said.turn.unresolved for said in self._duel.turns if said.seat == self._seat]
        earlier = [old for old in (own[-1] if own else ()) if not _repeats(old.item, question)]
        return [
            {"item": question, "blocking": blocking},
            *({"item": old.item, "blocking": blocking and old.blocking} for old in earlier),
        ]

    async def _why(self, stance: Stance, matter: _Matter) -> str | None:
        before = self._duel.stance_of(self._seat)
        if before is None or before is stance:
            return None
        yielded = _NEARNESS[stance] > _NEARNESS.get(before, 0)
        return await self._say(self._question("why", matter, yielded=yielded))

    async def _pick(self) -> Sentence:
        """A sentence that nobody has argued from, while there is one."""
        options = [s for s in self._sentences if s.text not in self._quoted] or self._sentences
        picked = options[await self._choose("pick", _Matter(), [option.text for option in options])]
        self._quoted.append(picked.text)
        return picked

    def _cited_by(self, argument: Argument) -> Sentence | None:
        """Only from the excerpt: the other participant may have been shown more."""
        quotes = [quote for quote in within(argument, Quote) if quote.path == self._duel.opened.path]
        cited = [(quote.line, " ".join(quote.text.split())) for quote in quotes]
        matches = [
            (abs(sentence.line - line), sentence)
            for line, text in cited
            for sentence in self._sentences
            if text in sentence.text or sentence.text in text
        ]
        return min(matches, key=lambda match: match[0])[1] if matches else None

    def _quote(self, sentence: Sentence) -> dict[str, Any]:
        return {"kind": "quote", "path": self._duel.opened.path, "line": sentence.line, "text": sentence.text}

    async def _claim(self, question: _Question) -> str:
        """Asks again, more freely, while the answer only repeats an earlier claim."""
        for attempt in range(len(self._temperatures)):
            claim = await self._say(question, attempt)
            if not any(_repeats(claim.removeprefix(question.opening), old) for old in self._claims):
                break
        self._claims.append(claim)
        return claim

    async def _say(self, question: _Question, attempt: int = 0) -> str:
        said = await self._respondent.sentence(
            question.prompt, opening=question.lead + question.opening, temperature=self._temperatures[attempt]
        )
        return said.removeprefix(question.lead)

    async def _choose(self, name: str, matter: _Matter, options: Sequence[str]) -> int:
        question = self._question(name, matter)
        return await self._respondent.choose(
            question.prompt, options, opening=question.opening, temperature=self._temperatures[0]
        )

    def _question(self, name: str, matter: _Matter, **more: Any) -> _Question:
        prompt, _, mouth = render(
            "duel/interview.md",
            question=name,
            document=self._document,
            about=matter.about and matter.about.text,
            exchange=matter.exchange,
            notes=self._duel.notes,
            critic=self._critic,
            **more,
        ).rpartition("\n")
        lead, _, opening = mouth.rpartition("»")
        return _Question(prompt, lead, opening)


def _repeats(claim: str, earlier: str) -> bool:
    words, old = (set(re.findall(r"[a-z0-9]+|\w", text.casefold())) for text in (claim, earlier))
    return len(words & old) >= _REPEATS_FROM * len(words)
