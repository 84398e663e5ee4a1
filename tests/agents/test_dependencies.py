"""What rebut imports and what it declares are the same packages."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]


def normal(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-").replace(".", "-")


def imported():
    """The top-level modules that are neither rebut's nor Python's."""
    files = list((ROOT / "src").rglob("*.py"))
    names = set()
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.add(node.module)
    # The sandbox's scripts run outside the package, and import each other by their bare names.
    scripts = {file.stem for file in files if "sandbox" in file.parts}
    return {name.partition(".")[0] for name in names} - {
        "rebut",
        "_typeshed",
        *scripts,
        *sys.stdlib_module_names,
    }


def test_every_import_is_declared_and_every_requirement_is_imported():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = set(map(normal, project["dependencies"]))
    optional = {normal(each) for extra in project.get("optional-dependencies", {}).values() for each in extra}
    installed = packages_distributions()
    sources = {name: set(map(normal, installed.get(name, [name]))) for name in imported()}
    assert [name for name, packages in sources.items() if not packages & (required | optional)] == []
    # One with a marker only limits the version of an indirect requirement.
    limits = {normal(each) for each in project["dependencies"] if ";" in each}
    assert required - limits - set().union(*sources.values()) == set()
