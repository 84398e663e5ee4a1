"""What each seat may see."""

from rebut.core.events import Seat
from rebut.core.steps import Due
from rebut.formats.verify.cases import Case
from rebut.formats.verify.effort import side_of
from rebut.formats.verify.events import Disputed
from rebut.formats.verify.excerpts import Piece, around
from rebut.formats.verify.state import VerifyState
from rebut.text.quoting import clipped, estimate_tokens
from rebut.text.templates import render

_MARGIN_LINES = 20
_LISTING_TOKENS = 20_000
_CHANGE_CHARS = 6_000
_INTENT_CHARS = 4_000
_TEAM_RULES_CHARS = 6_000


def briefing(verify: VerifyState, due: Due) -> list[str]:
    seat = verify.seats[due.seat]
    if due.phase == "scope":
        diffs = "".join(file.diff for file in verify.files.values())
        change = diffs[: min(_CHANGE_CHARS, verify.opened.room)]
        return [
            render("verify/explorer.md", verify=verify, seat=seat, listing=_listing(verify), change=change)
        ]
    parts = verify.parts
    # Of a scope in several parts, the later stages get the code around each finding.
    number = verify.part_numbers.index(due.round) if due.phase == "evaluate" else 0
    part = parts[number] if due.phase == "evaluate" or len(parts) == 1 else ()
    opening = [
        render(
            "verify/rules.md", verify=verify, intent=_intent(verify), team_rules=_team_rules(verify, seat)
        ),
        render("verify/code.md", verify=verify, part=part),
        render("verify/side.md", verify=verify, seat=seat, side=side_of(due.seat)),
    ]

    def context(case: Case) -> Piece | None:
        accused, file = case.finding.accused, verify.files.get(case.finding.accused.path)
        is_shown = any(p.path == accused.path and p.first <= accused.line <= p.last for p in part)
        return around(file, accused.line, _MARGIN_LINES) if file and file.text and not is_shown else None

    values = {"verify": verify, "reader": due.seat, "context": context}
    if due.phase == "synthesize":
        return [*opening, render("verify/contested.md", swapped=due.round == 2, **values)]
    if verify.is_thorough and not verify.latest(Disputed):
        return [*opening, *(render("verify/round.md", round=round, **values) for round in verify.rounds)]
    if due.phase == "evaluate":
        return opening
    # Each round's findings as they stood then, so that a seat's later briefs only append.
    asked = [
        (verify.rounds[:place], round.asked[due.seat])
        for place, round in enumerate(verify.rounds)
        if round.asked and due.seat in round.asked
    ]
    for rounds, ids in [*asked, (verify.rounds, tuple(verify.owed_by(due.seat)))]:
        cases = verify.cases_after(rounds)
        opening.append(render("verify/asked.md", cases=cases, asked=[cases[id] for id in ids], **values))
    return opening


def _intent(verify: VerifyState) -> str:
    unseen = (text for text in verify.opened.intent if text not in verify.opened.memory.seen_intent)
    return clipped("\n\n".join(unseen), _INTENT_CHARS)


def _team_rules(verify: VerifyState, seat: Seat) -> dict[str, str]:
    """A seat with tools can read the rest."""
    rules = verify.opened.team_rules
    room = (_TEAM_RULES_CHARS if seat.has_tools or seat.is_open else 5 * _TEAM_RULES_CHARS) // max(
        len(rules), 1
    )
    return {path: clipped(text, room) for path, text in rules.items()}


def _listing(verify: VerifyState) -> list[str]:
    shown, spare = [], min(verify.opened.room, _LISTING_TOKENS)
    for path in verify.opened.listing or verify.files:
        if (spare := spare - estimate_tokens(path) - 1) < 0:
            break
        shown.append(path)
    return shown
