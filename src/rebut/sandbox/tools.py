"""Making programs work in a view: their installations, the PATH and the project's Python environment."""

import os
import re
import shutil
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from platformdirs import user_cache_path, user_data_path

from rebut.config import RunSettings
from rebut.git.credentials import home
from rebut.git.disk import VENV_MARK
from rebut.sandbox import environment
from rebut.sandbox.checkout import Checkout
from rebut.sandbox.policy import Policy
from rebut.sandbox.reading import allow_tools, existing, is_system, link_chain, narrowed
from rebut.sandbox.scratch import Scratch

BASE_VARIABLE = "REBUT_BASE"
MAX_PROGRAM_FOLDERS = 200

_NAMED_PROGRAM = re.compile(r"""(?:~|\$HOME|\$\{HOME\})?/[^\s'":;=]+?(?=/bin\b)""")


class Tools:
    def __init__(self, root: Path, settings: RunSettings, scratch: Scratch) -> None:
        self._root, self._settings, self._scratch = root, settings, scratch

    @cached_property
    def on_path(self) -> list[Path]:
        return on_search_path(os.environ.get("PATH", os.defpath))

    @cached_property
    def outside_environments(self) -> list[Path]:
        """The project's Python environment, if it is active or kept elsewhere."""
        active = [Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
        return [*filter(None, [self._inactive_environment]), *active]

    def packages(self, checkout: Checkout, line: str) -> list[Path]:
        """The folders and environments from which a command gets its packages."""
        folders = [*checkout.live_folders.values(), *_environments_named_in([line])]
        if any(map(is_environment, folders)):
            return folders
        system = [Path(found).parent.parent] if (found := shutil.which("python3")) else []
        return folders + (self.outside_environments or system)

    def for_command(
        self, policy: Policy, checkout: Checkout | None, dependencies: Iterable[str], line: str
    ) -> None:
        """`checkout` is None in the project itself."""
        settings = self._settings
        self.add_programs(policy, dependencies)
        named = _environments_named_in([line, settings.build, settings.start, *settings.env.values()])
        prefixes = (*named, *self.outside_environments)
        # A seat can name any environment, and must not get another project's sources by that.
        foreign = {s for p in named if p not in self.outside_environments for s in editable_sources(p)}
        needs = [place for prefix in prefixes for place in installation(f"{prefix}/bin/python", "")]
        # A seat or the project chose these paths, so they open nothing that is hidden.
        closed = [self._root, *policy.hidden]
        allow_tools(policy, (p for p in needs if p not in foreign and not any(map(p.is_relative_to, closed))))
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
        self.add_project_programs(policy, dependencies)

    def add_project_programs(self, policy: Policy, dependencies: Iterable[str]) -> None:
        """The root's programs come first on the PATH, then those of a workspace's packages."""
        venvs = [name for name in ("venv", "env") if (self._root / name / VENV_MARK).exists()]
        packages = sorted((path for path in dependencies if path.endswith("/node_modules")), key=len)
        folders = [f"{name}/bin" for name in (".venv", *venvs)]
        folders += [f"{path}/.bin" for path in ("node_modules", *packages[:MAX_PROGRAM_FOLDERS])]
        _put_first(policy, "PATH", [policy.cwd / folder for folder in folders])
        # Some systems have only `python3`.
        if not (fallback := self._scratch.folder / "bin").exists():
            fallback.mkdir()
            (fallback / "python").write_text('#!/bin/sh\nexec python3 "$@"\n')
            (fallback / "python").chmod(0o755)
        policy.readable.append(fallback)
        policy.shown_as[fallback] = "/tmp/bin"
        policy.env["PATH"] += f"{os.pathsep}{fallback}"

    def for_view(self, policy: Policy, checkout: Checkout, named: Iterable[Path] = ()) -> None:
        """What a command and an agent's own shell both need."""
        for toolchain in checkout.toolchains:
            policy.env |= toolchain.variables(checkout.caches, checkout.downloads)
            needs = installation(toolchain.program, os.environ.get("PATH", os.defpath))
            allow_tools(policy, (path for path in needs if not path.is_relative_to(self._root)))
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
            shutil.copyfile(Path(__file__).with_name("base_imports.py"), folder / "sitecustomize.py")
            policy.readable.append(folder)
            policy.env[f"{BASE_VARIABLE}_SOURCES"] = os.pathsep.join(map(str, sources))
            _put_first(policy, "PYTHONPATH", [folder])

    def _sources(
        self, policy: Policy, checkout: Checkout, origins: list[Path], named: Iterable[Path], view: Path
    ) -> list[Path]:
        """The view's copies of the folders that Python would import from one of `origins`.

        An editable install names the original, so without these a run on the base would test the change.
        """
        if not origins:
            return []
        on_path = (Path(entry).parent for entry in policy.env["PATH"].split(os.pathsep))
        prefixes = [*checkout.live_folders.values(), *named, *on_path]
        entries = map(Path, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        inherited = [entry.relative_to(self._root) for entry in entries if entry.is_relative_to(self._root)]
        editable = [source for prefix in dict.fromkeys(prefixes) for source in editable_sources(prefix)]
        inside = [s.relative_to(origin) for origin in origins for s in editable if s.is_relative_to(origin)]
        own = (
            path for path in dict.fromkeys(inside) if not any(map(path.is_relative_to, checkout.live_folders))
        )
        return [view / path for path in (*inherited, *own)]

    @cached_property
    def _inactive_environment(self) -> Path | None:
        inside = any(is_environment(self._root / name) for name in (".venv", "venv", "env"))
        return None if inside or os.environ.get("VIRTUAL_ENV") else _managed_environment_of(self._root)


def _put_first(policy: Policy, variable: str, folders: list[Path]) -> None:
    if folders:
        policy.env[variable] = os.pathsep.join(filter(None, [*map(str, folders), policy.env.get(variable)]))


def installation(name: str, search_path: str) -> list[Path]:
    """Where a program and its interpreter are installed."""
    found = shutil.which(name, path=search_path)
    if found is None:
        return []
    programs = [found]
    with suppress(OSError), Path(found).open("rb") as file:
        if (line := file.readline(512)).startswith(b"#!"):
            words = os.fsdecode(line[2:]).replace("\0", " ").split()
            programs += filter(None, (shutil.which(word, path=search_path) for word in words))
    steps = (step for program in programs for step in link_chain(Path(program)))
    prefixes = list(dict.fromkeys(map(_prefix, steps)))
    return [place for prefix in prefixes for place in _with_sources(prefix)]


def _with_sources(prefix: Path) -> list[Path]:
    """An installation, and for a Python environment its interpreter and what it imports from elsewhere."""
    if prefix.is_symlink() or not is_environment(prefix):
        return [prefix] if prefix.is_symlink() else narrowed(prefix)
    bases: list[str] = []
    with suppress(OSError):
        bases = re.findall(r"(?m)^home *= *(/.*/bin)$", os.fsdecode((prefix / VENV_MARK).read_bytes()))
    interpreters = (_prefix(step / "any") if step.name == "bin" else step for step in existing(bases))
    return [prefix, *interpreters, *editable_sources(prefix)]


def on_search_path(search_path: str) -> list[Path]:
    """The installations whose programs are on a PATH, or are linked from there."""
    entries = [Path(entry) for entry in search_path.split(os.pathsep) if entry[:1] == "/"]
    folders = list(dict.fromkeys(existing(entries)))
    prefixes = [_prefix(folder / "any") for folder in folders if folder.name in ("bin", ".bin")]
    for folder in folders:
        # A version manager's shims call the manager beside them.
        prefixes += [folder.parent] if folder.name == "shims" else []
        if not folder.is_symlink() and str(folder) not in ("/usr/bin", "/usr/sbin", "/bin", "/sbin"):
            prefixes += map(_prefix, _linked_from(folder))
    outside = (
        prefix for prefix in dict.fromkeys(prefixes) if not is_system(prefix) or is_environment(prefix)
    )
    return [*folders, *(place for prefix in outside for place in _with_sources(prefix))]


def _linked_from(folder: Path) -> Iterator[Path]:
    with suppress(OSError):
        for link in [entry.path for entry in os.scandir(folder) if entry.is_symlink()]:
            target = os.path.normpath(os.path.join(folder, os.readlink(link)))  # noqa: PTH115, PTH118
            if not is_system(target) and os.path.isfile(target) and os.access(target, os.X_OK):  # noqa: PTH113
                yield from link_chain(Path(target))


def _prefix(program: Path) -> Path:
    if "node_modules" in program.parts:
        return Path(*program.parts[: program.parts.index("node_modules") + 1])
    if program.parent.name != "bin":
        return program
    above = program.parent.parent
    return above if os.access(above / "lib", os.F_OK) else program.parent


def _managed_environment_of(root: Path) -> Path | None:
    """The environment that Poetry, Pipenv, Hatch, virtualenvwrapper or uv keeps for a project elsewhere."""
    if Path(chosen := os.environ.get("UV_PROJECT_ENVIRONMENT", "")).is_absolute():
        return Path(chosen)
    poetry_id = urlsafe_b64encode(sha256(os.fsencode(root)).digest()).decode()[:8]
    found = [
        prefix
        for prefix in _managed_environments()
        if f"-{poetry_id}-py" in prefix.name
        or any(path.is_relative_to(root) for path in _projects_of(prefix))
    ]
    return max(found, key=installed_at, default=None)


def _environments_named_in(texts: Iterable[str]) -> list[Path]:
    """The environments whose programs these command lines name by an absolute path."""
    names = (name for text in texts for name in _NAMED_PROGRAM.findall(text))
    prefixes = dict.fromkeys(Path(os.path.normpath(re.sub("^[^/]+", str(home()), name))) for name in names)
    return [prefix for prefix in prefixes if is_environment(prefix)]


def is_environment(prefix: Path) -> bool:
    return any(os.access(prefix / mark, os.F_OK) for mark in (VENV_MARK, "conda-meta"))


def installed_at(prefix: Path) -> float:
    """When a package was last added to an environment, or removed from it."""
    return max((packages.stat().st_mtime for packages in _site_packages(prefix)), default=0)


def editable_sources(prefix: Path) -> Iterator[Path]:
    """The folders that an environment imports from elsewhere."""
    for packages in _site_packages(prefix):
        with suppress(OSError):
            for file in packages.glob("*.pth"):
                lines = os.fsdecode(file.read_bytes()).splitlines()
                yield from ((packages / line).resolve() for line in lines if line.startswith(("/", ".")))
            # These import hooks map each package to its own folder, or its own file.
            for file in (*packages.glob("__editable__*.py"), *packages.glob("_editable_impl_*.py")):
                text = os.fsdecode(file.read_bytes())
                for match in re.finditer(r"""['"]\w+['"][:,] ['"](/[^'"]+)""", text):
                    yield Path(match[1].removesuffix("/__init__.py")).parent.resolve()


def _site_packages(prefix: Path) -> list[Path]:
    try:
        return list(prefix.glob("lib/*/site-packages"))
    except OSError:
        return []


def _managed_environments() -> Iterator[Path]:
    places = (
        (user_cache_path("pypoetry"), "virtualenvs/*"),
        (home() / ".local" / "share", "virtualenvs/*"),
        (Path(os.environ.get("WORKON_HOME") or home() / ".virtualenvs"), "*"),
        (user_data_path("hatch"), "env/virtual/*/*/*"),
    )
    for folder, pattern in places:
        with suppress(OSError):
            yield from filter(is_environment, folder.glob(pattern))


def _projects_of(prefix: Path) -> Iterator[Path]:
    with suppress(OSError):
        yield Path(os.fsdecode((prefix / ".project").read_bytes()).strip())
    yield from editable_sources(prefix)
