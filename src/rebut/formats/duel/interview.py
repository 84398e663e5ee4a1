"""A duel's turn, put together from a small model's answers to one short question at a time.

The critic raises an objection, the defender answers it, and the critic tests that answer and raises the
next. Questions about the same exchange are asked in a row, so that the model reads it once.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rebut.core.brief import Respondent, question
from rebut.core.events import TurnAccepted
from rebut.core.evidence import Quote
from rebut.core.model import within
from rebut.core.steps import Due
from rebut.formats.duel.excerpt import Sentence, sentences
from rebut.formats.duel.turns import Argument, DuelTurn, Stance

if TYPE_CHECKING:
    from rebut.formats.duel.debate import Duel

# One for each try at saying something new. After a refusal the first is skipped.
_TEMPERATURES = (0.0, 0.8, 1.1)
_REPEAT_OVERLAP = 0.8
_AGREEMENT = {Stance.DISSENTING: -1, Stance.CONVERGING: 1, Stance.ACCEPTING_CONSENSUS: 2}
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
class _Subject:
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
        self._claims = [old.claim for said in duel.turns for old in (*said.turn.arguments, *said.turn.points)]
        self._quoted = [quote.text for said in duel.turns for quote in within(said.turn, Quote)]

    async def turn(self) -> dict[str, Any]:
        turn = await (self._answer(self._duel.turns[-1]) if self._duel.turns else self._open())
        subject, argument = await self._argue()
        if self._critic:
            # From its own objection: after the author's fix, a small model would only demand that fix.
            turn["position"] = await self._say("position", subject)
            turn["unresolved"] = [await self._open_item(subject), *turn["unresolved"]]
        return turn | {"new_argument": argument}

    async def _open(self) -> dict[str, Any]:
        """There is nobody to answer yet, so nobody to take a stance toward or to block."""
        agreement = await self._say("agree", _Subject())
        subject, argument = await self._argue()
        return {
            "stance": Stance.OPEN_TO_DEBATE,
            "counterpoints": [{"addresses": argument["evidence"][0]["text"], **argument}],
            "agreements": [agreement],
            "unresolved": [await self._open_item(subject)],
        }

    async def _argue(self) -> tuple[_Subject, dict[str, Any]]:
        about = await self._pick()
        claim = await self._claim("argue", _Subject(about))
        return _Subject(about, (("Critic", claim),)), {"claim": claim, "evidence": [self._quote(about)]}

    async def _answer(self, said: TurnAccepted[DuelTurn]) -> dict[str, Any]:
        theirs = _reply(said.turn) if self._critic else _objection(said.turn)
        about = self._cited_by(theirs) or await self._pick()
        objection = _objection(self._duel.turns[-2].turn) if self._critic else theirs
        fix = [("Author", theirs.claim)] if self._critic else []
        subject = _Subject(about, (("Critic", objection.claim), *fix))

        stance = list(_VERDICTS.values())[await self._choose("verdict", subject, list(_VERDICTS))]
        accepts = stance is Stance.ACCEPTING_CONSENSUS
        blocking = not accepts and bool(await self._choose("blocking", subject, [" minor", " serious"]))
        if not accepts and not blocking:
            stance = Stance.CONVERGING
        reply = await self._claim("reply", subject)
        evidence = [self._quote(about), {"kind": "turn", "number": said.number}]
        turn = {
            "stance": stance,
            "counterpoints": [{"addresses": theirs.claim, "claim": reply, "evidence": evidence}],
            "agreements": [await self._say("agree", subject)],
            "unresolved": self._still_open(blocking=blocking) or [await self._open_item(subject)],
            "why_changed": await self._why(stance, subject),
        }
        return turn if self._critic else turn | {"position": await self._say("position", subject)}

    async def _open_item(self, subject: _Subject) -> dict[str, Any]:
        assert subject.about
        asked = await self._say("open", subject)
        return {"item": f"Line {subject.about.line}: {asked}", "blocking": False}

    def _still_open(self, *, blocking: bool) -> list[dict[str, Any]]:
        """The critic's questions, newest first. They stay open, since the summary reads last turns."""
        asked = next(said for said in reversed(self._duel.turns) if self._duel.is_critic(said.seat))
        items = asked.turn.unresolved if self._critic else asked.turn.unresolved[:1]
        return [
            {"item": old.item, "blocking": blocking and (old.blocking or old is items[0])} for old in items
        ]

    async def _why(self, stance: Stance, subject: _Subject) -> str | None:
        before = self._duel.stance_of(self._seat)
        if before is None or before is stance:
            return None
        yielded = _AGREEMENT[stance] > _AGREEMENT.get(before, 0)
        return await self._say("why", subject, yielded=yielded)

    async def _pick(self) -> Sentence:
        """A sentence that nobody has argued from, while there is one."""
        options = [s for s in self._sentences if s.text not in self._quoted] or self._sentences
        picked = options[await self._choose("pick", _Subject(), [option.text for option in options])]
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

    async def _claim(self, name: str, subject: _Subject) -> str:
        """Asks again, more freely, while the answer only repeats an earlier claim."""
        opening = self._question(name, subject).opening
        for attempt in range(len(self._temperatures)):
            claim = await self._say(name, subject, attempt)
            if not any(_repeats(claim.removeprefix(opening), old) for old in self._claims):
                break
        self._claims.append(claim)
        return claim

    async def _say(self, name: str, subject: _Subject, attempt: int = 0, **more: bool) -> str:
        asked = self._question(name, subject, **more)
        said = await self._respondent.sentence(
            asked.prompt, opening=asked.lead + asked.opening, temperature=self._temperatures[attempt]
        )
        return said.removeprefix(asked.lead)

    async def _choose(self, name: str, subject: _Subject, options: Sequence[str]) -> int:
        asked = self._question(name, subject)
        return await self._respondent.choose(
            asked.prompt, options, opening=asked.opening, temperature=self._temperatures[0]
        )

    def _question(self, name: str, subject: _Subject, **more: bool) -> _Question:
        prompt, answer_start = question(
            "duel/interview.md",
            question=name,
            document=self._document,
            about=subject.about and subject.about.text,
            exchange=subject.exchange,
            topic=self._duel.opened.topic,
            notes=self._duel.notes,
            critic=self._critic,
            **more,
        )
        lead, _, opening = answer_start.rpartition("»")
        return _Question(prompt, lead, opening)


def _objection(turn: DuelTurn) -> Argument:
    """What a turn adds: its new argument, else its first point, else its position."""
    return turn.new_argument or next(iter(turn.points), Argument(claim=turn.position))


def _reply(turn: DuelTurn) -> Argument:
    return next(iter(turn.counterpoints), Argument(claim=turn.position))


def _repeats(claim: str, earlier: str) -> bool:
    words, old = (set(re.findall(r"[a-z0-9]+|\w", text.casefold())) for text in (claim, earlier))
    return len(words & old) >= _REPEAT_OVERLAP * len(words)
