"""What makes a turn invalid."""

import posixpath
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from rebut.core.evidence import Quote, Run
from rebut.core.model import within
from rebut.errors import did_you_mean
from rebut.formats.verify.cases import Case
from rebut.formats.verify.events import INTENT, Challenge, Evaluation, Framing, Synthesis

MAX_FINDINGS = 20
MAX_EVIDENCE_CHARS = 60_000
MAX_QUESTION_CHARS = 2_000


def length_cap(owed: int) -> int:
    """Characters of claims and reasons in one turn: more for a seat with more to answer."""
    return 5_000 + 700 * owed


def of_framing(turn: Framing, listing: Sequence[str]) -> Iterator[str]:
    if len(turn.question) > MAX_QUESTION_CHARS:
        yield f"question: keep it under {MAX_QUESTION_CHARS:,} characters."
    if not listing:
        return
    if not turn.files:
        yield "files: name at least one file of the project."
    known = {*listing, *map(posixpath.dirname, listing)}
    for path in turn.files:
        if posixpath.normpath(path) not in known:
            yield f"files: the project has no {path} that seats may read.{did_you_mean(path, listing[:5000])}"


def of_claims(
    turn: Evaluation | Challenge, scope: Collection[str], cap: int, *, is_whole_change: bool
) -> Iterator[str]:
    if len(turn.findings) > MAX_FINDINGS:
        yield f"findings: give at most {MAX_FINDINGS}, the gravest."
    for index, finding in enumerate(turn.findings):
        # A change can break a file that it leaves alone, and the run on the base tells whether it did.
        is_allowed = finding.accused.path in scope or (is_whole_change and any(within(finding, Run)))
        if finding.accused.result == "verified" and (not is_allowed or finding.accused.path == INTENT):
            yield (
                f"findings[{index}]: {finding.accused.path} is outside the scope, and is not judged. "
                "Accuse the code in scope that causes the fault, or drop the finding."
            )
    reasons = [response.reason for response in turn.responses] if isinstance(turn, Challenge) else []
    reasons += (
        turn.remarks
        if isinstance(turn, Evaluation)
        else [f"{r.who or ''}{r.bad_fix or ''}" for r in turn.responses]
    )
    yield from _of_length(turn, [*reasons, *(finding.claim for finding in turn.findings)], cap)


def of_responses(turn: Challenge, seat: str, cases: Mapping[str, Case], owed: Sequence[str]) -> Iterator[str]:
    answered = [response.finding for response in turn.responses]
    yield from _of_ids([*answered, *filter(None, (r.duplicate_of for r in turn.responses))], answered, cases)
    for response in turn.responses:
        if (
            response.stance == "withdraw"
            and (case := cases.get(response.finding))
            and case.seat not in ("", seat)
        ):
            yield f"Only {case.seat} can withdraw {case.id}. Refute it, doubt it or agree."
        if response.duplicate_of == response.finding:
            yield f"{response.finding} cannot be a duplicate of itself."
    unanswered = [id for id in owed if id not in answered]
    if unanswered and turn.findings:
        yield f"Answer {', '.join(unanswered)} in `responses` before you raise a new finding."


def of_drops(turn: Challenge, own: Sequence[str]) -> Iterator[str]:
    for drop in turn.dropped:
        if drop.check not in own:
            yours = ", ".join(own) or "none"
            yield f"dropped: you have no failed check {drop.check[:20]}. Yours are: {yours}."


def of_dispute(turn: Challenge, disputed: str) -> Iterator[str]:
    if [response.finding for response in turn.responses] != [disputed] or turn.findings or turn.checks:
        yield f"Answer {disputed}, and nothing else."


def of_synthesis(turn: Synthesis, cases: Mapping[str, Case]) -> Iterator[str]:
    ruled = [ruling.finding for ruling in turn.rulings]
    yield from _of_ids(ruled, ruled, cases)
    prose = [turn.recommendation, *(ruling.reason for ruling in turn.rulings)]
    yield from _of_length(turn, prose, length_cap(len(cases)))


def _of_ids(named: Sequence[str], answered: Sequence[str], cases: Mapping[str, Case]) -> Iterator[str]:
    for id in sorted(set(named) - cases.keys()):
        yield f"There is no finding {id[:20]}. The findings are: {', '.join(cases) or 'none'}."
    for id, times in Counter(answered).items():
        if times > 1:
            yield f"{id} is answered {times} times. Answer it once."


def _of_length(turn: Evaluation | Challenge | Synthesis, prose: Sequence[str], cap: int) -> Iterator[str]:
    if (length := sum(map(len, prose))) > cap:
        yield f"Your claims and reasons come to {length:,} characters, and the cap is {cap:,}. Shorten them."
    cited = [quote.text for quote in within(turn, Quote)]
    cited += [text for run in within(turn, Run) for text in (run.command, run.shows, *run.files.values())]
    if sum(map(len, cited)) > MAX_EVIDENCE_CHARS:
        yield f"Your quotes and runs come to over {MAX_EVIDENCE_CHARS:,} characters. Keep the best."
