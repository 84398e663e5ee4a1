"""Which commands install, build and test a project, as far as its files tell."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

Reader = Callable[[str], str]
"""A file's text by its path; empty if there is none."""

# Each lock file, its package manager, and the command that installs exactly what it lists.
_NODE_MANAGERS = (
    ("pnpm-lock.yaml", "pnpm", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn", "yarn install --frozen-lockfile"),
    ("bun.lock", "bun", "bun install --frozen-lockfile"),
    ("package-lock.json", "npm", "npm ci"),
)
_PYTHON_INSTALLS = (
    ("uv.lock", "uv sync --frozen"),
    ("poetry.lock", "poetry install"),
    ("requirements-dev.txt", "python3 -m venv .venv && pip install -r requirements-dev.txt"),
    ("requirements.txt", "python3 -m venv .venv && pip install -r requirements.txt"),
)
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "pytest.ini", "requirements.txt")
_REQUIRES_EXTENSION = re.compile(r"""["'](CIBUILDWHEEL|REQUIRE_[A-Z_]+)["']""")
_PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")


@dataclass(frozen=True)
class Kind:
    name: str
    guard: str = ""
    build: str = ""
    install: str = ""


def detect(paths: Collection[str], read: Reader) -> list[Kind]:
    kinds = [*filter(None, [_python(paths, read), _node(paths, read)]), *_compiled(paths, read)]
    if any(kind.guard for kind in kinds):
        return kinds
    if re.search(r"enable_testing|include\s*\(\s*CTest", read("CMakeLists.txt"), re.IGNORECASE):
        build = "cmake -B build && cmake --build build"
        kinds.append(Kind("CMake", "ctest --test-dir build --output-on-failure", build))
    elif target := re.search(r"^(test|check)\s*:(?!=)", read("Makefile"), re.MULTILINE):
        kinds.append(Kind("Make", f"make {target[1]}"))
    return kinds


def _python(paths: Collection[str], read: Reader) -> Kind | None:
    tests = sorted(filter(_PYTHON_TEST.search, paths))
    if not tests and not {"pyproject.toml", "setup.py"} & set(paths):
        return None
    install = next((command for file, command in _PYTHON_INSTALLS if file in paths), "")
    has_extension = re.search(r"ext_modules|rust_extensions|cffi_modules", read("setup.py"))
    # An optional extension that fails to compile leaves its old build in place, unless it is made required.
    required = "".join(f"{name}=1 " for name in sorted(set(_REQUIRES_EXTENSION.findall(read("setup.py")))))
    build = f"{required}python setup.py build_ext --inplace" if has_extension else ""
    name = "Python with an extension" if build else "Python"
    if not tests:
        return Kind(name, "", build, install)
    uses_pytest = any("pytest" in read(path) for path in (*_PYTHON_SETTINGS, *tests[:20]))
    if uses_pytest or not all("unittest" in read(path) for path in tests[:20]):
        return Kind(name, "python -m pytest", build, install)
    # Discovery enters only the folders that are packages.
    folder = tests[0].partition("/")[0]
    start = f" -s {folder}" if folder in ("test", "tests") and f"{folder}/__init__.py" not in paths else ""
    return Kind(name, f"python -m unittest discover{start}", build, install)


def _node(paths: Collection[str], read: Reader) -> Kind | None:
    if "package.json" not in paths:
        return None
    package = _manifest(read("package.json"))
    scripts = _table(package.get("scripts"))
    manager, install = next(((m, i) for lock, m, i in _NODE_MANAGERS if lock in paths), ("npm", ""))
    is_workspace = "pnpm-workspace.yaml" in paths or "workspaces" in package
    everywhere = {"pnpm": "pnpm -r run {}", "npm": "npm run {} --workspaces --if-present"}.get(manager, "")

    def script(name: str) -> str:
        if name in scripts and "no test specified" not in str(scripts[name]):
            return f"{manager} run {name}"
        manifests = (path for path in paths if path.endswith("/package.json") and is_workspace)
        has_any = any(name in _table(_manifest(read(path)).get("scripts")) for path in manifests)
        return everywhere.format(name) if has_any else ""

    entry_points = json.dumps([package.get(key) for key in ("main", "bin", "exports")])
    entries = re.findall(r'"(?:\./)?([^"*]+\.[cm]?js)"', entry_points)
    needs_build = is_workspace or any(entry not in paths for entry in entries)
    name = f"{manager} workspace" if is_workspace else "Node"
    return Kind(name, script("test"), script("build") if needs_build else "", install)


def _compiled(paths: Collection[str], read: Reader) -> Iterator[Kind]:
    if "go.mod" in paths:
        yield Kind("Go", "go test ./...", install="go mod download" if "go.sum" in paths else "")
    if "Cargo.toml" in paths:
        guard = "cargo test --workspace" if "[workspace]" in read("Cargo.toml") else "cargo test"
        yield Kind("Rust", guard, install="cargo fetch")
    if "pom.xml" in paths:
        yield Kind("Maven", "mvn --batch-mode test")
    if any(re.fullmatch(r"(build|settings)\.gradle(\.kts)?", path) for path in paths):
        yield Kind("Gradle", "./gradlew test" if "gradlew" in paths else "gradle test")


def _manifest(text: str) -> dict[str, Any]:
    try:
        return _table(json.loads(text))
    except (ValueError, RecursionError):
        return {}


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
