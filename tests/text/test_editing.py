"""An edit changes no byte outside its span, in any encoding and with any line ends."""

import codecs
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rebut.text.editing import Splice, TextFile

# Each has a heading from which its encoding can be detected, and the letters that its lines are made of.
ENCODINGS = {
    "utf-8": (b"", "utf-8", "Déjà payé 😀", "é日😀"),
    "utf-8 with a mark": (codecs.BOM_UTF8, "utf-8", "Déjà payé 😀", "é日😀"),
    "utf-16-le": (codecs.BOM_UTF16_LE, "utf-16-le", "Déjà payé 😀", "é日😀\u0a0d"),
    "utf-16-be": (codecs.BOM_UTF16_BE, "utf-16-be", "Déjà payé 😀", "é日😀\u0d0a"),
    "latin-1": (b"", "latin-1", "Le café coûte très cher à Besançon, où il fait 20 °C. " * 4, "éàç"),
    "cp1252": (b"", "cp1252", "Le café coûte 3 € à Besançon, et c’est “très” cher. " * 4, "éà€"),
    # The second byte of 表 and of ソ is a backslash.
    "cp932": (b"", "cp932", "①価格表は一日に一度だけ更新されます。ソースを確認してください。" * 4, "表ソ①"),
}
LINE_ENDS = (["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r"])


@dataclass
class Saved:
    """A file, with the bytes of each character of its text. A line end is one character."""

    mark: bytes
    encoding: str
    alphabet: str
    text: str
    pieces: list[bytes]

    @property
    def file(self):
        return TextFile.of("file.txt", self.mark + b"".join(self.pieces))

    def assert_edited(self, edited, *splices):
        """`edited` is this file's bytes outside the splices, and their new text inside them."""
        rest, place = edited.data, 0
        assert rest.startswith(self.mark)
        rest = rest.removeprefix(self.mark)
        for start, end, new in (*splices, Splice(len(self.text), len(self.text), "")):
            kept = b"".join(self.pieces[place:start])
            assert rest.startswith(kept)
            rest, place = rest.removeprefix(kept), end
            for character in new:
                spellings = ("\r\n", "\n", "\r") if character == "\n" else (character,)
                options = (spelling.encode(self.encoding) for spelling in spellings)
                [written, *_] = [option for option in options if rest.startswith(option)]
                rest = rest.removeprefix(written)
        assert rest == b""


@st.composite
def files(draw):
    """Each line starts with its number, so that no two are alike."""
    mark, encoding, heading, letters = ENCODINGS[draw(st.sampled_from(list(ENCODINGS)))]
    alphabet, ends = f"ab \t\\{letters}", st.sampled_from(draw(st.sampled_from(LINE_ENDS)))
    bodies = draw(st.lists(st.text(alphabet, max_size=4), min_size=1, max_size=5))
    text = "\n".join([heading, *(f"{number}:{body}" for number, body in enumerate(bodies))])
    text += draw(st.sampled_from(["\n", ""]))
    pieces = [(draw(ends) if character == "\n" else character).encode(encoding) for character in text]
    return Saved(mark, encoding, alphabet, text, pieces)


def places(saved):
    """The start of the file, and every place after the heading."""
    return st.sampled_from([0, *range(saved.text.index("\n"), len(saved.text) + 1)])


def new_text(saved):
    return st.text(f"{saved.alphabet}\n", max_size=5)


quick = settings(max_examples=100)


@quick
@given(files(), st.data())
def test_splice_changes_only_its_spans(saved, data):
    bounds = sorted(data.draw(st.lists(places(saved), min_size=2, max_size=4, unique=True)))
    spans = zip(bounds[::2], bounds[1::2], strict=False)
    splices = [
        Splice(start, data.draw(st.sampled_from([start, end])), data.draw(new_text(saved)))
        for start, end in spans
    ]
    edited = saved.file.splice(data.draw(st.permutations(splices)))

    expected = saved.text
    for start, end, new in reversed(splices):
        expected = expected[:start] + new + expected[end:]
    assert edited.text == expected
    saved.assert_edited(edited, *splices)


@quick
@given(files(), st.data())
def test_replace_changes_only_the_passage(saved, data):
    start = data.draw(
        st.sampled_from([place - 1 for place, letter in enumerate(saved.text) if letter == ":"])
    )
    end = data.draw(st.integers(start + 2, len(saved.text)))
    new = data.draw(new_text(saved))
    edited = saved.file.replace(saved.text[start:end], new)

    assert edited.text == saved.text[:start] + new + saved.text[end:]
    saved.assert_edited(edited, Splice(start, end, new))


@quick
@given(files(), st.data())
def test_rewrite_keeps_the_bytes_of_each_line_that_stays(saved, data):
    starts = [place + 1 for place, letter in enumerate(saved.text) if letter == "\n"]
    start, end = sorted(data.draw(st.tuples(*[st.sampled_from(starts)] * 2)))
    new = "".join(
        f"{line}\n" for line in data.draw(st.lists(st.text(saved.alphabet, max_size=3), max_size=2))
    )
    text = saved.text[:start] + new + saved.text[end:]
    edited = saved.file.rewrite(text)

    assert edited.text == text
    saved.assert_edited(edited, Splice(start, end, new))


@quick
@given(files())
def test_rewriting_with_the_same_text_changes_nothing(saved):
    assert saved.file.rewrite(saved.text).data == saved.file.data


@pytest.mark.parametrize("new", ["", "\nb"], ids=["an emptied line", "an added line"])
def test_a_lone_cr_and_a_following_lf_stay_two_line_ends(new):
    assert TextFile.of("file.txt", b"a\rb\nc\n").replace("b", new).text == f"a\n{new}\nc\n"


def test_rewrite_keeps_the_line_ends_of_many_equal_lines():
    data = b"a\n" + b"}\n}\r\n" * 150 + b"z\n"
    file = TextFile.of("file.txt", data)
    assert file.rewrite(file.text.upper()).data == data.upper()
