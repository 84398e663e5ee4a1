"""A small project of each kind, with its real toolchain: `rebut init` agrees, and a planted bug is proven."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import reviews
from support.checkouts import commit, repository, write

from rebut.setup import init

pytestmark = pytest.mark.slow


@dataclass(frozen=True)
class Sample:
    needs: list[str]
    files: dict[str, str]
    """The first holds `a + b`, where the bug is planted."""
    proof: dict[str, str]
    command: str
    config: str = ""
    prepare: str = "true"


GO = Sample(
    ["go"],
    {
        "add.go": "package shop\n\nfunc Add(a, b int) int { return a + b }\n",
        "go.mod": "module shop\n\ngo 1.19\n",
        "add_test.go": 'package shop\nimport ("net"; "testing")\nfunc TestPort(t *testing.T) {\n'
        'if _, err := net.Listen("tcp", "127.0.0.1:0"); err != nil { t.Fatal(err) } }\n',
    },
    {
        "proof_test.go": 'package shop\nimport "testing"\nfunc TestSum(t *testing.T) {\n'
        'if n := Add(2, 3); n != 5 { t.Fatal("got", n) } }\n'
    },
    "go test -run TestSum .",
)
RUST = Sample(
    ["cargo"],
    {
        "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a + b }\n"
        "#[test]\nfn zero() { assert_eq!(add(1, 0), 1) }\n",
        "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n',
        ".gitignore": "target\nCargo.lock\n",
    },
    {"tests/proof.rs": '#[test]\nfn sum() { let n = shop::add(2, 3); assert!(n == 5, "got {}", n) }\n'},
    "cargo test --test proof",
)
PNPM = Sample(
    ["pnpm", "node"],
    {
        "core/src.js": "exports.add = (a, b) => a + b\n",
        "core/package.json": json.dumps(
            {
                "name": "core",
                "main": "dist/index.js",
                "scripts": {"build": "mkdir -p dist && cp src.js dist/index.js"},
            }
        ),
        "app/package.json": json.dumps(
            {"name": "app", "dependencies": {"core": "workspace:*"}, "scripts": {"test": "node test.js"}}
        ),
        "app/test.js": "require('assert').equal(require('core').add(1, 0), 1)\n",
        "package.json": "{}",
        "pnpm-workspace.yaml": "packages: [core, app]\n",
        ".gitignore": "node_modules\ndist\n",
    },
    {"app/proof.js": "const n = require('core').add(2, 3)\nif (n !== 5) throw Error('got ' + n)\n"},
    "node app/proof.js",
    prepare="pnpm install --offline",
)
EXTENSION = Sample(
    ["cc"],
    {
        "fast.c": """#include <Python.h>
static PyObject *add(PyObject *self, PyObject *args) {
    long a, b;
    return PyArg_ParseTuple(args, "ll", &a, &b) ? PyLong_FromLong(a + b) : NULL;
}
static PyMethodDef methods[] = {{"add", add, METH_VARARGS}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", NULL, -1, methods};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
""",
        "setup.py": "from setuptools import *\n"
        "setup(py_modules=[], ext_modules=[Extension('fast', ['fast.c'])])\n",
        "test_fast.py": "import fast, unittest\nclass Add(unittest.TestCase):\n"
        "    def test_zero(self): self.assertEqual(fast.add(1, 0), 1)\n",
        ".gitignore": "build\n*.so\n",
    },
    {"proof.py": "import fast\nassert (n := fast.add(2, 3)) == 5, f'got {n}'\n"},
    "python proof.py",
)
# Postgres refuses to run as root. In a user namespace with no mapping, nobody is root.
PG_CTL = ("unshare --user " if os.getuid() == 0 else "") + "$(pg_config --bindir)/pg_ctl"
POSTGRES = Sample(
    ["pg_config", "psql"],
    {"add.sql": "create function add(a int, b int) returns int return a + b;\n"},
    {
        "proof.sh": 'n=$(psql -qtA -f add.sql -c "select add(2, 3)")\n'
        '[ "$n" = 5 ] || { echo "got $n"; exit 1; }\n'
    },
    "sh proof.sh",
    config=f"""guards = "psql -v ON_ERROR_STOP=1 -f add.sql -c 'select add(1, 0)'"
[run]
env = {{PGDATA = "$TMPDIR/db", PGHOST = "127.0.0.1", PGPORT = "PORT", PGUSER = "postgres"}}
start = ["{PG_CTL} init -o '-NU postgres'", "{PG_CTL} start -o -k$TMPDIR"]
""",
)
SAMPLES = {"go": GO, "rust": RUST, "pnpm": PNPM, "extension": EXTENSION, "postgres": POSTGRES}


@pytest.mark.parametrize("backend", ["bubblewrap", "bubblewrap-copy"])
@pytest.mark.parametrize("sample", SAMPLES.values(), ids=list(SAMPLES))
def test_the_guards_agree_and_a_planted_bug_is_proven(project, sample, backend, monkeypatch, free_tcp_port):
    monkeypatch.setenv("REBUT_SANDBOX", backend)
    monkeypatch.setenv("PATH", f"{Path(__file__).parents[2]}/.ci/downloads/pnpm/bin:{os.environ['PATH']}")
    if missing := [name for name in ("bwrap", *sample.needs) if not shutil.which(name)]:
        pytest.skip(f"{missing[0]} is not installed")
    repository(project, sample.files | {"rebut.toml": sample.config.replace('"PORT"', str(free_tcp_port))})
    subprocess.run(sample.prepare, shell=True, check=True, cwd=project, capture_output=True)

    setup = init(root=project)
    assert [(guard.same, guard.inside.ok) for guard in setup.guards] == [(True, True)], setup
    assert setup.sandbox == backend

    commit(project, {})
    path, source = next(iter(sample.files.items()))
    write(project, {path: source.replace("a + b", "a - b")})
    line = 1 + source[: source.index("a + b")].count("\n")
    accused = reviews.quote("a - b", line, path)
    proof = {"kind": "run", "command": sample.command, "files": sample.proof, "shows": "got -1"}
    found = reviews.raises(reviews.finding(proof, claim="It subtracts.", accused=accused, violates=accused))
    agrees = [reviews.NOTHING, reviews.responds("agree")]
    result = reviews.review(reviews.seats([found, reviews.SIGN_OFF], agrees, agrees), paths=(), base="HEAD")
    assert reviews.standings(result) == {"F1": "proven"}, result.text
