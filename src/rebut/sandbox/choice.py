"""Finding a sandbox that works here. None is trusted until it has stopped a write."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from rebut.config import RunSettings
from rebut.core.steps import Access
from rebut.errors import InputError, RebutError
from rebut.sandbox.backends.bubblewrap import Bubblewrap
from rebut.sandbox.backends.landlock import Landlock
from rebut.sandbox.backends.plain import Plain
from rebut.sandbox.backends.seatbelt import Seatbelt
from rebut.sandbox.builds import Builds
from rebut.sandbox.policy import Backend, Policy
from rebut.sandbox.process import execute
from rebut.sandbox.scratch import Scratch
from rebut.sandbox.tools import Tools
from rebut.sandbox.views import Views
from rebut.sandbox.workspace import Workspace

_BACKENDS = {
    backend.name: backend
    for backend in (Bubblewrap(overlays=True), Bubblewrap(overlays=False), Landlock(), Seatbelt())
}
_NATIVE = {"linux": ("bubblewrap", "bubblewrap-copy", "landlock"), "darwin": ("seatbelt",)}
_LAST_RESORT = "If this is a container that you can throw away, pass --no-sandbox."

_PROBE = 'echo > "$TMPDIR/allowed" || exit; { echo changed > "$1"; cat "$2"; } 2>/dev/null; echo ran'
_PROBE_SECONDS = 20


@dataclass(frozen=True)
class Probe:
    name: str
    works: bool
    detail: str
    fix: str


class Sandbox:
    def __init__(self, root: Path, backend: Backend, settings: RunSettings, *, advice: str = "") -> None:
        self.name = backend.name
        self.advice = advice
        """Why commands cannot be run, and how to change that; empty when they can."""
        self.run_seconds = settings.timeout
        self.guard_seconds = settings.guard_seconds
        self._views = Views(root, backend, settings)
        self._tools = Tools(self._views)
        self._builds = Builds(self._views, self._tools, can_run=self.can_run)

    @property
    def can_run(self) -> bool:
        return not self.advice

    def workspace(self, access: Access, tree: str | None = None, base: str | None = None) -> Workspace:
        """A seat's access to a frozen tree, or to the live one. A WRITE seat always gets the live one.

        With `base`, its commands and its program also find that tree at `$REBUT_BASE`.
        """
        return Workspace(self._views, self._builds, self._tools, access, tree, base, refusal=self.advice)

    def close(self) -> None:
        self._builds.clear()
        self._views.scratch.close()


async def find_sandbox(
    root: Path, *, unconfined: bool = False, settings: RunSettings | None = None
) -> Sandbox:
    settings = settings or RunSettings()
    if unconfined:
        return Sandbox(root, Plain("unconfined"), settings)
    failed: dict[str, str] = {}
    for backend in _candidates():
        probe = await _probe(backend, root.resolve())
        if probe.works:
            return Sandbox(root, backend, settings)
        failed.setdefault(probe.fix, f"{probe.name}: {probe.detail} {probe.fix}")
    is_off = not failed and os.environ.get("REBUT_SANDBOX")
    reasons = ["REBUT_SANDBOX turns it off: unset that variable."] if is_off else failed.values()
    advice = " ".join(["There is no sandbox, so no command is run.", *reasons, _LAST_RESORT])
    return Sandbox(root, Plain("none"), settings, advice=advice)


async def survey(root: Path) -> list[Probe]:
    """Every sandbox that `find_sandbox` would try, best first."""
    return [await _probe(backend, root.resolve()) for backend in _candidates()]


def _candidates() -> list[Backend]:
    forced = os.environ.get("REBUT_SANDBOX")
    if not forced:
        return [_BACKENDS[name] for name in _NATIVE.get(sys.platform, ())]
    if forced not in (*_BACKENDS, "none"):
        raise InputError(
            f"REBUT_SANDBOX is {forced!r}. Set it to {', '.join(_BACKENDS)} or none, or unset it."
        )
    return [backend for name, backend in _BACKENDS.items() if name.startswith(forced)]


async def _probe(backend: Backend, root: Path) -> Probe:
    scratch = Scratch()
    try:
        fault = await _fault(backend, root, scratch.new())
    except (RebutError, OSError) as error:
        fault = str(error)
    finally:
        scratch.close()
    if fault:
        return Probe(backend.name, False, fault.rstrip(".") + ".", backend.fix(fault))
    return Probe(backend.name, True, "It stopped a write and a read.", "")


async def _fault(backend: Backend, root: Path, folder: Path) -> str | None:
    protected, secret = folder / "protected", folder / "secret"
    protected.write_text("intact")
    secret.write_text("secret")
    policy = Policy(root, folder / "tmp", readable=[folder, root], read_only=[folder], hidden=[secret])
    policy.temp.mkdir()
    policy.env = {"PATH": os.environ.get("PATH", os.defpath), "TMPDIR": backend.temp_folder(policy)}
    if backend.overlays:
        # The project itself, since not every file system can be under an overlay.
        policy.overlays[root] = [root]
    argv = backend.wrap(policy, ["/bin/sh", "-c", _PROBE, "sh", str(protected), str(secret)])
    done = await execute(argv, cwd=root, env=policy.env, max_output=2_000, timeout=_PROBE_SECONDS)
    if not done.stdout.endswith("ran\n"):
        return (done.output.strip().splitlines() or ["It did not start"])[-1]
    if protected.read_text() != "intact":
        return "It let a write through"
    return "It let a hidden file be read" if "secret" in done.stdout else None
