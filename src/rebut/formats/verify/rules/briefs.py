"""What each seat may see."""

from rebut.core.steps import Due
from rebut.core.templates import render
from rebut.core.tokens import estimate_tokens
from rebut.formats.verify.rules.cases import Case
from rebut.formats.verify.rules.parts import Piece, around
from rebut.formats.verify.rules.state import VerifyState

_MARGIN_LINES = 20
_LISTING_TOKENS = 20_000
_CHANGE_CHARS = 6_000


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
    part = parts[due.round - 1] if due.phase == "evaluate" else parts[0] if len(parts) == 1 else ()
    opening = [
        render("verify/rules.md", verify=verify),
        render("verify/code.md", verify=verify, part=part),
        render("verify/side.md", seat=seat, side=verify.side_of(due.seat)),
    ]

    def context(case: Case) -> Piece | None:
        accused = case.finding.accused
        return None if part else around(verify.files[accused.path], accused.line, _MARGIN_LINES)

    if due.phase == "synthesize":
        return [
            *opening,
            render("verify/contested.md", verify=verify, swapped=due.round == 2, context=context),
        ]
    rounds = (
        render("verify/round.md", verify=verify, round=round, reader=due.seat, context=context)
        for round in verify.rounds
    )
    return [*opening, *rounds]


def _listing(verify: VerifyState) -> list[str]:
    shown, spare = [], min(verify.opened.room, _LISTING_TOKENS)
    for path in verify.opened.listing or verify.files:
        if (spare := spare - estimate_tokens(path) - 1) < 0:
            break
        shown.append(path)
    return shown
