"""A broken file loads, and fails only where it changed."""

import pytest
from support.checkouts import repository, write

from rebut.checks.breaking import broken
from rebut.git.frozen import Trees


@pytest.fixture
def breaks(project):
    def run(path, source, *, has_base=True):
        """OLD and NEW mark what changes."""
        trees = Trees(write(repository(project, {path: source.replace("NEW", "OLD")}), {path: source}))
        return broken(trees, trees.freeze(), trees.head() if has_base else None, path).decode()

    return run


PYTHON = '''\
def kept(): return 1
def short(): "Doc."; return "NEW"
def outer():
    """Doc."""
    @staticmethod
    def inner():
        if True:
            return "NEW"
    return inner
'''


def test_only_the_python_functions_that_changed_fail(breaks):
    exec(breaks("a.py", PYTHON), names := {})
    assert names["kept"]() == 1
    for call in (names["short"], names["outer"]()):
        with pytest.raises(ZeroDivisionError):
            call()


def test_with_no_base_every_function_fails(breaks):
    exec(breaks("a.py", PYTHON, has_base=False), names := {})
    for name in ("kept", "short", "outer"):
        with pytest.raises(ZeroDivisionError):
            names[name]()


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("a.go", 'func a() {}\nfunc (s *S) b(x []int) (int, error) {@\n\tif x {\n\t\tf("} NEW")\n\t}\n}\n'),
        ("a.rs", "impl<'a> S<'a> {\n fn b(&'a self) -> u8 {@\n  match x {\n   _ => NEW,\n  }\n }\n}\n"),
        ("a.ts", "class A {\n b({c}: D): E<F> {@\n  for (;;) {\n   NEW // }\n  }\n }\n}\n"),
        ("a.js", "const a = () => {};\nconst b = async (c) => {@\n return {\n  d: NEW,\n };\n};\n"),
        ("A.java", "class A {\n int b() throws E {@\n  while (c) {\n   NEW;\n  }\n }\n}\n"),
        ("a.c", "int b(void)\n{@\n return NEW;\n}\n"),
    ],
)
def test_a_function_in_braces_fails_at_its_start(breaks, path, source):
    before, after = source.split("@")
    result = breaks(path, before + after)
    assert (result.startswith(before), result.endswith(after), result != before + after) == (True,) * 3


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("a.py", "RATE = NEW\ndef f(): pass\n"),
        ("a.rb", "def f\n NEW\nend\n"),
        ("a.ts", "type F = () => {\n a: NEW\n}\n"),
    ],
)
def test_where_no_function_is_known_to_have_changed_it_is_the_bases_version(breaks, path, source):
    assert breaks(path, source) == source.replace("NEW", "OLD")
