"""What a verify hands on to the next, and what the next need not read again."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rebut.core.evidence import Finding, Run
from rebut.core.scope import ScopeFile
from rebut.core.standings import LIVE
from rebut.formats.verify.cases import Case
from rebut.formats.verify.events import Earlier
from rebut.formats.verify.excerpts import enclosing
from rebut.formats.verify.merging import Fault
from rebut.formats.verify.review import Review
from rebut.text.diffs import hunks, unified


def handed_on(review: Review) -> list[Earlier]:
    """Every fault that may still be there. A fixed one goes on too, in case it comes back."""
    if not review.cases:
        return list(review.state.opened.memory.findings)
    decided = review.state.decided
    is_accepted = bool(decided and decided.decision == "accept")
    return [old for fault in review.found for old in _of_fault(fault, is_accepted)]


def _of_fault(fault: Fault, is_accepted: bool) -> Iterator[Earlier]:
    lead, old = fault.lead, fault.lead.earlier
    if old and lead.since != "open" and not lead.reproduction:
        is_done = lead.unwaived_standing == "dismissed" or (is_accepted and lead.since == "stale")
        if lead.since == "fixed":
            yield from [old.model_copy(update={"was_fixed": True})] if lead.runs[0].result != "broken" else ()
        elif lead.counts and not is_done:
            yield old
        return
    standing = lead.unwaived_standing
    if standing not in LIVE or (is_accepted and standing == "unresolved"):
        return
    # Findings that only a seat's word joined, and that no fix was seen to share, may be fixed one by one.
    cases = [case for case in fault.cases if case.unwaived_standing in LIVE]
    runs = [
        # Only the lead's fix goes on, so another's trial says nothing of it.
        run if case is lead else run.model_copy(update={"with_fix": None})
        for case in cases
        for run in _reproductions(case)
    ]
    yield Earlier(
        id=fault.oldest.id,
        finding=lead.finding.model_copy(
            update={"claim": lead.claim, "severity": fault.severity, "evidence": each_once(runs)}
        ),
        standing=standing,
        fingerprint=fault.oldest.fingerprint,
        found_by=tuple(fault.found_by),
        is_pending=standing == "unresolved" and not (lead.rulings or lead.dispute or lead.keeps_standing),
        refuted="with evidence" if lead.withdrawn else lead.hearing.refuted,
    )


def _reproductions(case: Case) -> list[Run]:
    if case.earlier and case.since == "open":
        return [run for run in case.runs if run.result == "reproduced"]
    controlled = [run for run in case.runs if run.result == "reproduced" and run.control]
    return [case.reproduction, *controlled] if case.reproduction else []


def each_once(runs: Sequence[Run]) -> tuple[Run, ...]:
    return tuple(run for place, run in enumerate(runs) if not any(_is_like(run, r) for r in runs[:place]))


def _is_like(one: Run, other: Run) -> bool:
    return (one.command, one.files) == (other.command, other.files)


def joined(lists: Iterable[list[Earlier]]) -> list[Earlier]:
    """The findings of several verifies, each once, and each under an id of its own."""
    known: dict[str, Earlier] = {}
    for findings in lists:
        # The same mistake in two places has one fingerprint, so each that is known stands for only one.
        alike = Counter((kept.fingerprint, kept.finding.severity) for kept in known.values())
        for old in findings:
            if alike[key := (old.fingerprint, old.finding.severity)]:
                alike[key] -= 1
                continue
            id = f"F{max(int(id[1:]) for id in known) + 1}" if old.id in known else old.id
            known[id] = old.model_copy(update={"id": id})
    return sorted(known.values(), key=lambda old: int(old.id[1:]))


def has_changed(finding: Finding, before: str, now: str) -> bool:
    """Whether the function around the accused line differs. Most fixes are near it, and not on it."""
    lines = before.split("\n")
    first, last = enclosing(lines, min(finding.accused.line, len(lines)))
    return not now or "\n".join(lines[first - 1 : last]) not in now


def changed_since(
    read: Mapping[str, ScopeFile], now: Mapping[str, ScopeFile], left: Mapping[str, str]
) -> list[ScopeFile]:
    """What is new to seats who saw `read`. `left` has the text of the files that are no longer in scope."""
    unread = []
    for path, file in now.items():
        if (old := read.get(path)) is None or old.deleted != file.deleted:
            unread.append(file)
        elif _gist(old) != _gist(file):
            unread.append(_against(old, file.text) if old.text != file.text else file)
    return unread + [_against(read[path], text) for path, text in left.items() if text != read[path].text]


def _gist(file: ScopeFile) -> list[str]:
    """The change with the lines around it, but not their numbers, which a rebase shifts."""
    return [hunk.body for hunk in hunks(file.diff)] if hunks(file.diff) else [file.text]


def _against(old: ScopeFile, text: str) -> ScopeFile:
    return ScopeFile(path=old.path, text=text, diff=unified(old.text, text, old.path), deleted=not text)
