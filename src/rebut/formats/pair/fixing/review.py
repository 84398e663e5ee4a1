"""What a fix needs of a review. It reads the review's result, since formats do not know each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rebut.core.evidence import Finding, Replacement, Run
from rebut.core.standings import LIVE
from rebut.core.tasks import Guard
from rebut.engine.result import Result
from rebut.errors import InputError
from rebut.formats.pair.checkout import Checkout


@dataclass(frozen=True)
class Target:
    """A finding to fix."""

    id: str
    finding: Finding
    reproduction: Run | None
    verified_fix: tuple[Replacement, ...]


@dataclass(frozen=True)
class Review:
    result: Result

    def __post_init__(self) -> None:
        id = self.result.id
        if self.result.format != "verify":
            raise InputError(f"{id} is a {self.result.format}, and only a verify's findings can be fixed.")
        if self.result.status != "complete":
            raise InputError(f"{id} has not ended. Wait for it, or run `rebut continue {id}`.")

    @property
    def guards(self) -> tuple[Guard, ...]:
        return tuple(Guard.model_validate(run["guard"]) for run in self.result.details["guards"])

    def targets(self, named: Sequence[str]) -> list[Target]:
        """Those named; with none, every critical or major finding that stands."""
        id, found = self.result.id, {finding["id"]: finding for finding in self.result.details["findings"]}
        names = list(dict.fromkeys(name.strip().upper() for name in named))
        for name in names:
            if name not in found:
                raise InputError(f"{id} has no finding {name[:80]!r}. It has: {', '.join(found) or 'none'}.")
            if found[name]["standing"] == "settled":
                raise InputError(f"{name} of {id} is fixed already. Name another finding.")
        standing = [name for name, finding in found.items() if finding["standing"] in LIVE]
        chosen = names or [name for name in standing if found[name]["severity"] != "minor"]
        if not chosen:
            minor = f" To fix a minor one, name it: {', '.join(standing)}." if standing else ""
            raise InputError(f"{id} has nothing to fix: no critical or major finding stands.{minor}")
        return [_target(found[name]) for name in chosen]

    def require_same_code(self, checkout: Checkout) -> None:
        id, revision = self.result.id, self.result.details.get("revision") or {}
        head = checkout.repository.commit("HEAD") if checkout.repository else None
        if commit := revision.get("head_commit"):
            if head != commit:
                raise InputError(
                    f"{id} reviewed the commit {commit[:12]}, and HEAD is at {(head or 'none')[:12]}. Check "
                    f"that commit out or, if the branch has moved, run `rebut recheck {id}` and fix that."
                )
        elif (branch := revision.get("branch")) and branch != checkout.branch():
            raise InputError(f"{id} reviewed the branch {branch}. Run `git switch {branch}` first.")


def _target(found: Mapping[str, Any]) -> Target:
    fix, shown = found.get("fix") or {}, found.get("reproduction")
    run = shown and Run(
        **{name: shown[name] for name in ("command", "files", "shows", "output")},
        result="reproduced",
        exercises=True,
        failure=shown.get("failure", ()),
        control=found.get("control"),
    )
    fields = {name: found[name] for name in ("claim", "severity", "accused", "violates")}
    finding = Finding.model_validate(fields | {"evidence": [run] if run else []})
    edits = fix["edits"] if fix.get("result") == "verified" else ()
    return Target(found["id"], finding, run, tuple(map(Replacement.model_validate, edits)))
