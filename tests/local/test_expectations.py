"""An expectation counts only where a requirement states it."""

import pytest

from rebut.core.scope import ScopeFile
from rebut.formats.verify.interview.functions import expectation, functions, ground


def is_stated(claim, source):
    [function] = functions(ScopeFile(path="a.py", text=source), "")
    expected = expectation(f"assert {claim}", function)
    return bool(expected and ground(expected))


def documented(words, parameters):
    return f'def f({parameters}):\n    """{words}\n    """\n'


@pytest.mark.parametrize(
    ("parameters", "words", "claim"),
    [
        ("", ">>> f()\n3", "f() == 3"),
        ("a", ">>> f('it')\n['i', 't']", 'f("it") == ["i", "t"]'),
        ("a, b", "f((1, 2), {3: -4}) ==> (1, 2)", "f((1,2), b={3: -4}) == (1, 2)"),
        ("a, b=0", "`f(1, b=2)` returns `2.50`.", "f(1, 2) == 2.5"),
        ("a", "f(2) ➞ true", "f(2) is True"),
        ("a", "f(2)  # should return 4", "f(2) == 4"),
        ("a", "f([[1],\n   [2]]) -> [1,\n 2]", "f([[1], [2]]) == [1, 2]"),
        ("a, b", "Input: a = [1], b = 2\nOutput: []", "f([1], 2) == []"),
        ("a", 'For a = "x", the result should be 7.', "f('x') == 7"),
        ("a", "It's easy:\n* 3 -> 'Fizz'", "f(3) == 'Fizz'"),
    ],
)
def test_an_example_is_recognised_however_it_is_written(parameters, words, claim):
    assert is_stated(claim, documented(words, parameters))


@pytest.mark.parametrize(
    ("parameters", "words", "claim"),
    [
        ("a", "f(1) -> 2\nf(3) -> 4", "f(1) == 4"),
        ("a", "f(1) -> 2\nf(3) -> 4", "f(2) == 3"),
        ("a", "Input: 1\nOutput: 2\nInput: 3\nOutput: 4", "f(2) == 3"),
        ("a, b=0", "f(1, 2) == 3", "f(1) == 2"),
        ("a, b=0", "f(1, 2) == 3", "f(2) == 3"),
        ("a, b=0, c=0", "f(1, c=2) == 3", "f(1, 2) == 3"),
        ("a, b=0", "For a = 1, b = 2 it returns 3", "f(1) == 2"),
        ("a", "f(1) == 1.5", "f(1) == 1"),
        ("a", "f(1) == -1", "f(1) == 1"),
        ("a", "f(1) == 1", "f(1) == True"),
        ("a", "f(1) == 2 + 3", "f(1) == 2"),
        ("a", "f(1) -> 2, 3", "f(1) == 2"),
        ("a", "f(1) != 2", "f(1) == 2"),
        ("a", "f(1) >= 2", "f(1) == 2"),
        ("a", "f(1) should not return 2", "f(1) == 2"),
        ("a", "f(1) returns more than 2", "f(1) == 2"),
        ("a", ">>> len(f(1))\n2", "f(1) == 2"),
        ("a", ">>> f(1).size\n2", "f(1) == 2"),
        ("a", ">>> 3 * f(1)\n6", "f(1) == 6"),
        ("a", ">>> not f(1)\nTrue", "f(1) == True"),
        ("a", ">>> other.f(1)\n2", "f(1) == 2"),
        ("a", "g(1) == 2", "f(1) == 2"),
        ("a", "For a below 2, return 0.", "f(2) == 0"),
        ("a", "If a >= 2, return 0.", "f(2) == 0"),
        ("a", "If size = 2, return 0.", "f(2) == 0"),
        ("a", "f(1) == 2", "f(__import__('os').getpid()) == 2"),
    ],
)
def test_values_that_only_stand_near_each_other_are_no_example(parameters, words, claim):
    assert not is_stated(claim, documented(words, parameters))


@pytest.mark.parametrize(
    "source",
    [
        "# Doubles.\n# f(1) == 2\n@cache\ndef f(a): ...\n",
        'def f(a): ...\n\n"""\n>>> f(1)\n2\n"""\n',
        '"""Input: 1\nOutput: 2"""\ndef f(a): ...\n',
        'def f(a):\n    import math\n    """f(1) == 2"""\n',
    ],
)
def test_a_requirement_need_not_be_a_docstring(source):
    assert is_stated("f(1) == 2", source)
