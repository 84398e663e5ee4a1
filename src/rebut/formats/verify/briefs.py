"""What each seat may see."""

from collections.abc import Sequence

from rebut.core.debate import Debate
from rebut.core.events import Seat
from rebut.core.evidence import Finding
from rebut.core.model import within
from rebut.core.steps import Due
from rebut.formats.verify.cases import Case
from rebut.formats.verify.course import cases_after, side_of
from rebut.formats.verify.excerpts import Piece, around
from rebut.formats.verify.review import Review
from rebut.formats.verify.state import State
from rebut.text.quoting import clipped, estimate_tokens
from rebut.text.templates import render

_MARGIN_LINES = 20
_LISTING_TOKENS = 20_000
_CHANGE_CHARS = 6_000
_INTENT_CHARS = 4_000
_TEAM_RULES_CHARS = 6_000


def briefing(verify: Debate, review: Review, due: Due, owed: Sequence[str]) -> list[str]:
    state, seat = review.state, verify.seats[due.seat]
    if due.phase == "scope":
        diffs = "".join(file.diff for file in state.files.values())
        change = diffs[: min(_CHANGE_CHARS, state.opened.room)]
        return [
            render("verify/explorer.md", verify=verify, seat=seat, listing=_listing(state), change=change)
        ]
    parts = state.parts
    # Of a scope in several parts, the later stages get the code around each finding.
    number = state.part_numbers.index(due.round) if due.phase == "evaluate" else 0
    part = parts[number] if due.phase == "evaluate" or len(parts) == 1 else ()
    opening = [
        render("verify/rules.md", verify=verify, intent=_intent(state), team_rules=_team_rules(state, seat)),
        render("verify/code.md", verify=verify, part=part),
        render("verify/side.md", verify=verify, seat=seat, side=side_of(state, due.seat)),
    ]

    def context(case: Case) -> Piece | None:
        accused, file = case.finding.accused, state.files.get(case.finding.accused.path)
        is_shown = any(p.path == accused.path and p.first <= accused.line <= p.last for p in part)
        return around(file, accused.line, _MARGIN_LINES) if file and file.text and not is_shown else None

    values = {"verify": verify, "reader": due.seat, "context": context}
    if due.phase == "synthesize":
        return [*opening, render("verify/contested.md", swapped=due.round == 2, **values)]
    if state.is_thorough and not state.dispute:
        return [*opening, *(render("verify/round.md", round=round, **values) for round in review.rounds)]
    if due.seat in state.finders and due.seat not in state.blind_finders:
        first = [said.turn for said in state.turns if said.phase == "evaluate" and said.seat != due.seat]
        opening.append(render("verify/found.md", findings=list(within(tuple(first), Finding))))
    if due.phase == "evaluate":
        return opening
    # Each round's findings as they stood then, so that a seat's later briefs only append.
    asked = [
        (review.rounds[:place], round.asked[due.seat])
        for place, round in enumerate(review.rounds)
        if round.asked and due.seat in round.asked
    ]
    for rounds, ids in [*asked, (review.rounds, tuple(owed))]:
        cases = cases_after(state, rounds)
        opening.append(render("verify/asked.md", cases=cases, asked=[cases[id] for id in ids], **values))
    return opening


def _intent(state: State) -> str:
    unseen = (text for text in state.opened.intent if text not in state.opened.memory.seen_intent)
    return clipped("\n\n".join(unseen), _INTENT_CHARS)


def _team_rules(state: State, seat: Seat) -> dict[str, str]:
    """A seat with tools can read the rest."""
    rules = state.opened.team_rules
    room = (_TEAM_RULES_CHARS if seat.has_tools or seat.is_open else 5 * _TEAM_RULES_CHARS) // max(
        len(rules), 1
    )
    return {path: clipped(text, room) for path, text in rules.items()}


def _listing(state: State) -> list[str]:
    shown, spare = [], min(state.opened.room, _LISTING_TOKENS)
    for path in state.opened.listing or state.files:
        if (spare := spare - estimate_tokens(path) - 1) < 0:
            break
        shown.append(path)
    return shown
