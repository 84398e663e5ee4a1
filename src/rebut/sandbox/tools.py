"""Making a project's own tools work in a view: its PATH, Python environment and toolchain caches."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from rebut.sandbox import copies, environment, python
from rebut.sandbox.checkout import Checkout
from rebut.sandbox.policy import Policy
from rebut.sandbox.program import installation
from rebut.sandbox.views import Views

BASE_VARIABLE = "REBUT_BASE"


class Tools:
    def __init__(self, views: Views) -> None:
        self._views, self._root = views, views.root

    @cached_property
    def outside_environments(self) -> list[Path]:
        """The project's Python environment, if it is active or kept elsewhere."""
        active = [Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
        return [*filter(None, [self._inactive_environment]), *active]

    def for_command(
        self, policy: Policy, checkout: Checkout | None, dependencies: Iterable[str], line: str
    ) -> None:
        """`checkout` is None in the project itself."""
        settings = self._views.settings
        self.add_programs(policy, dependencies)
        named = python.named_in([line, settings.build, settings.start, *settings.env.values()])
        needs = [
            place
            for folder in (*named, *self.outside_environments)
            for place in installation(f"{folder}/bin/python", "")
        ]
        # A seat or the project chose these paths, so they open nothing that is hidden.
        closed = [self._root, *policy.hidden]
        policy.readable += [path for path in needs if not any(map(path.is_relative_to, closed))]
        policy.env = environment.caches(policy.env["TMPDIR"]) | policy.env
        if checkout:
            self.for_view(policy, checkout, named)
        if policy.cwd != self._root:
            # Code that still names the original must fail, not pass for the copy's.
            policy.hidden.append(self._root)

    def add_programs(self, policy: Policy, dependencies: Iterable[str]) -> None:
        if prefix := self._inactive_environment:
            policy.env["VIRTUAL_ENV"] = str(prefix)
            _put_first(policy, "PATH", [prefix / "bin"])
        add_project_programs(policy, self._views, dependencies)

    def for_view(self, policy: Policy, checkout: Checkout, named: Iterable[Path] = ()) -> None:
        """What a command and an agent's own shell both need."""
        for toolchain in checkout.toolchains:
            policy.env |= toolchain.variables(checkout.caches, checkout.downloads)
            needs = installation(toolchain.program, os.environ.get("PATH", os.defpath))
            policy.readable += [path for path in needs if not path.is_relative_to(self._root)]
        policy.shown_as[checkout.caches] = "/tmp/caches"
        if checkout.downloads and (corepack := checkout.downloads / "corepack").is_dir():
            policy.env["COREPACK_HOME"] = str(corepack)
        origins = [origin for origin in checkout.origins if origin != policy.cwd]
        _put_first(policy, "PYTHONPATH", self._sources(policy, checkout, origins, named, policy.cwd))

    def for_base(self, policy: Policy, base: Checkout) -> None:
        policy.env[BASE_VARIABLE] = str(base.folder)
        policy.shown_as[base.folder] = f"${BASE_VARIABLE}"
        if sources := self._sources(policy, base, list(base.origins), (), base.folder):
            folder = policy.temp.with_name("hook")
            folder.mkdir()
            (folder / "sitecustomize.py").write_bytes(
                Path(__file__).with_name("base_imports.py").read_bytes()
            )
            policy.readable.append(folder)
            policy.env[f"{BASE_VARIABLE}_SOURCES"] = os.pathsep.join(map(str, sources))
            _put_first(policy, "PYTHONPATH", [folder])

    def _sources(
        self, policy: Policy, checkout: Checkout, origins: list[Path], named: Iterable[Path], view: Path
    ) -> list[Path]:
        """Where a view has the folders that Python would import from one of `origins`."""
        if not origins:
            return []
        on_path = (Path(entry).parent for entry in policy.env["PATH"].split(os.pathsep))
        prefixes = [*checkout.live_folders.values(), *named, *on_path]
        entries = map(Path, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        inherited = [entry.relative_to(self._root) for entry in entries if entry.is_relative_to(self._root)]
        return [
            view / path for path in (*inherited, *copies.sources_of(prefixes, origins, checkout.live_folders))
        ]

    @cached_property
    def _inactive_environment(self) -> Path | None:
        inside = any(python.is_environment(self._root / name) for name in (".venv", "venv", "env"))
        return None if inside or os.environ.get("VIRTUAL_ENV") else python.outside_environment(self._root)


def add_project_programs(policy: Policy, views: Views, dependencies: Iterable[str]) -> None:
    fallback = environment.fallback_programs(views.scratch.folder / "bin")
    policy.readable.append(fallback)
    policy.shown_as[fallback] = "/tmp/bin"
    first = environment.project_programs(views.root, policy.cwd, dependencies)
    policy.env["PATH"] = os.pathsep.join([*first, policy.env["PATH"], str(fallback)])


def _put_first(policy: Policy, variable: str, folders: list[Path]) -> None:
    if folders:
        policy.env[variable] = os.pathsep.join(filter(None, [*map(str, folders), policy.env.get(variable)]))
