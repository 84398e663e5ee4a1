"""A duel's turn, put together from a small model's answers to one short question at a time.

The critic raises an objection, the defender answers it, and the critic tests that answer and raises the
next. Questions about the same exchange are asked in a row, so that the model reads it once.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
_TEMPERATURES = (0.2, 0.8, 1.1, 1.4)
_SAME_FROM = 0.8
_VERDICTS = {" Yes": Stance.ACCEPTING_CONSENSUS, " Partly": Stance.CONVERGING, " No": Stance.DISSENTING}
_NEARNESS = {Stance.DISSENTING: 0, Stance.CONVERGING: 2, Stance.ACCEPTING_CONSENSUS: 3}


@dataclass(frozen=True)
class _Matter:
    """What a question is about: a sentence of the document, and what was said of it."""

    about: Sentence | None = None
    exchange: tuple[tuple[str, str], ...] = ()

    def then(self, speaker: str, words: str) -> "_Matter":
        return replace(self, exchange=(*self.exchange, (speaker, words)))


async def interview(duel: "Duel", due: Due, respondent: Respondent) -> dict[str, Any]:
    return await _Interview(duel, due.seat, respondent).turn()


class _Interview:
    def __init__(self, duel: "Duel", seat: str, respondent: Respondent) -> None:
        excerpt = duel.excerpt(duel.seats[seat])
        self._duel = duel
        self._seat = seat
        self._respondent = respondent
        self._critic = duel.is_critic(seat)
        self._speaker = "Critic" if self._critic else "Author"
        self._document = "\n".join(passage.text for passage in excerpt.shown)
        self._sentences = sentences(excerpt)
        self._temperatures = _TEMPERATURES[bool(duel.refusals(seat)) :]
        self._claims = [argument.claim for said in duel.turns for argument in said.turn.arguments]
        self._quoted = [quote.text for said in duel.turns for quote in within(said.turn, Quote)]

    async def turn(self) -> dict[str, Any]:
        turn = await (self._answer(self._duel.turns[-1]) if self._duel.turns else self._open())
        about = await self._pick()
        claim = await self._claim("argue", _Matter(about))
        matter = _Matter(about).then(self._speaker, claim)
        if self._critic:
            turn["unresolved"].append({"item": await self._say("open", matter), "blocking": False})
        return turn | {"new_argument": {"claim": claim, "evidence": [self._quote(about)]}}

    async def _open(self) -> dict[str, Any]:
        """There is nobody to answer yet, so nobody to take a stance toward or to block."""
        agreement = await self._say("agree", _Matter())
        about = await self._pick()
        claim = await self._claim("argue", _Matter(about))
        return {
            "stance": Stance.OPEN_TO_DEBATE,
            "position": await self._say("position", _Matter(about).then(self._speaker, claim)),
            "counterpoints": [{"addresses": about.text, "claim": claim, "evidence": [self._quote(about)]}],
            "agreements": [agreement],
            "unresolved": [],
        }

    async def _answer(self, said: TurnAccepted[DuelTurn]) -> dict[str, Any]:
        theirs = said.turn.counterpoints[0] if self._critic else said.turn.new_argument
        about = self._cited_by(theirs) or await self._pick()
        matter = _Matter(about)
        if self._critic:
            matter = matter.then("Critic", self._duel.turns[-2].turn.new_argument.claim)
        matter = matter.then("Author" if self._critic else "Critic", theirs.claim)
        stance = list(_VERDICTS.values())[await self._choose("settled", matter, list(_VERDICTS))]
        agreed = stance is Stance.ACCEPTING_CONSENSUS
        blocking = not agreed and bool(await self._choose("blocking", matter, [" minor", " serious"]))
        reply = await self._claim("reply", matter)
        evidence = [self._quote(about), {"kind": "turn", "number": said.number}]
        return {
            "stance": stance,
            "position": await self._say("position", matter),
            "counterpoints": [{"addresses": theirs.claim, "claim": reply, "evidence": evidence}],
            "agreements": [await self._say("agree", matter)],
            "unresolved": [{"item": await self._say("open", matter), "blocking": blocking}],
            "why_changed": await self._why(stance, matter),
        }

    async def _why(self, stance: Stance, matter: _Matter) -> str | None:
        before = self._duel.stance_of(self._seat)
        if before is None or before is stance:
            return None
        return await self._say("why", matter, yielded=_NEARNESS[stance] > _NEARNESS.get(before, 1))

    async def _pick(self) -> Sentence:
        """A sentence that nobody has argued from, while there is one."""
        options = [s for s in self._sentences if s.text not in self._quoted] or self._sentences
        picked = options[await self._choose("pick", _Matter(), [option.text for option in options])]
        self._quoted.append(picked.text)
        return picked

    def _cited_by(self, argument: Argument) -> Sentence | None:
        """Only from the excerpt: the other participant may have been shown more."""
        quotes = [quote for quote in within(argument, Quote) if quote.path == self._duel.opened.path]
        texts = [" ".join(quote.text.split()) for quote in quotes]
        return next((s for text in texts for s in self._sentences if text in s.text or s.text in text), None)

    def _quote(self, sentence: Sentence) -> dict[str, Any]:
        return {"kind": "quote", "path": self._duel.opened.path, "line": sentence.line, "text": sentence.text}

    async def _claim(self, question: str, matter: _Matter) -> str:
        """Asks again, more freely, while the answer only repeats an earlier claim."""
        prompt, opening = self._question(question, matter)
        for temperature in self._temperatures:
            claim = await self._respondent.sentence(prompt, opening=opening, temperature=temperature)
            if not any(_repeats(claim.removeprefix(opening), old) for old in self._claims):
                break
        self._claims.append(claim)
        return claim

    async def _say(self, question: str, matter: _Matter, **more: Any) -> str:
        prompt, opening = self._question(question, matter, **more)
        return await self._respondent.sentence(prompt, opening=opening, temperature=self._temperatures[0])

    async def _choose(self, question: str, matter: _Matter, options: Sequence[str]) -> int:
        prompt, opening = self._question(question, matter)
        return await self._respondent.choose(
            prompt, options, opening=opening, temperature=self._temperatures[0]
        )

    def _question(self, question: str, matter: _Matter, **more: Any) -> tuple[str, str]:
        prompt, _, opening = render(
            "duel/interview.md",
            document=self._document,
            about=matter.about and matter.about.text,
            exchange=matter.exchange,
            notes=self._duel.notes,
            critic=self._critic,
            question=question,
            **more,
        ).rpartition("\n")
        return prompt, opening


def _repeats(claim: str, earlier: str) -> bool:
    words, old = (set(re.findall(r"[a-z0-9]+|\w", text.casefold())) for text in (claim, earlier))
    return len(words & old) >= _SAME_FROM * len(words)
