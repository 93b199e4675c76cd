"""Properties of search and replace, and of the encodings around it."""

import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from chalk.tools._edit import replace
from chalk.tools._encoding import decode
from chalk.tools._errors import ToolError

typed = st.text("ab \n", max_size=6)
mixed = st.lists(st.sampled_from(["a", "b", " ", "\n", "\r\n"]), max_size=20).map("".join)
wide = st.sampled_from(["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])


def edit(text: str, old: str, new: str, *, replace_all: bool = False) -> str:
    return replace(text, old, new, replace_all, 1000).text


def flat(text: str) -> str:
    return text.replace("\r\n", "\n")


@given(st.sampled_from([b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"\xff\xfe\0\0"]), st.binary())
def test_any_bytes_survive_decoding(mark: bytes, rest: bytes) -> None:
    text, encoding = decode(mark + rest)
    assert encoding.encode(text) == mark + rest


@given(st.text(min_size=1).filter(lambda text: text[0] != "\0"), wide)
def test_a_byte_order_mark_picks_the_encoding(text: str, codec: str) -> None:
    assert decode(f"\ufeff{text}".encode(codec))[0] == text


@given(mixed, st.data(), typed)
def test_apart_from_line_ends_it_is_a_plain_replace(text: str, data: st.DataObject, new: str) -> None:
    start = data.draw(st.integers(0, len(flat(text))))
    old = flat(text)[start : start + data.draw(st.integers(1, 4))]
    assume(old and old != new)
    assert flat(edit(text, old, new, replace_all=True)) == flat(text).replace(old, new)


@given(mixed, mixed, mixed, typed)
def test_text_around_the_match_is_untouched(before: str, inside: str, after: str, new: str) -> None:
    result = edit(f"{before}<{inside}>{after}", f"<{flat(inside)}>", f"({new})")
    assert re.split("[()]", result)[::2] == [before, after]


@given(mixed, mixed, st.sampled_from(["Y", "", "Y\nZ"]))
def test_context_lines_keep_their_own_ends(above: str, below: str, new: str) -> None:
    old = flat(f"<{above}X.{below}>")
    result = edit(f"<{above}X.{below}>", old, old.replace("X", new))
    assert result.startswith(f"<{above}")
    assert result.endswith(f".{below}>")


@given(typed, typed, typed, st.sampled_from(["\n", "\r\n"]))
def test_new_lines_take_the_files_line_end(before: str, after: str, new: str, end: str) -> None:
    text = f"{before}X{after}\n"
    assert edit(text.replace("\n", end), "X", new) == text.replace("X", new).replace("\n", end)


def test_a_typed_carriage_return_is_literal_where_it_matches() -> None:
    assert edit("a\r\nb\r\n", "\r\n", "\n", replace_all=True) == "a\nb\n"
    assert edit("a\nb\n", "a\r\nb", "c\r\nd") == "c\nd\n"


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        ("a", "", "b", "is empty"),
        ("a", "a", "a", "are the same"),
        ("a", "b", "c", "not found. View"),
        ("a", " ", "c", "not found. View"),
        ("aaa", "aa", "b", "matches 2 times, at lines 1, 1"),
        ("a\n" * 50, "a", "b", r"matches 50 times, at lines 1, .*, 10, \.\.\."),
        ("x\n\n\tif a:\n\t\tb\ny", "if a:\n  b", "c", "line 3 differs only in whitespace:\n\tif a:\n\t\tb$"),
        ("a", "a", "b" * 1001, "over the limit"),
    ],
    ids=["empty", "same", "absent", "blank", "overlapping", "many", "whitespace", "too-large"],
)
def test_an_edit_that_cannot_be_made_says_why(text: str, old: str, new: str, message: str) -> None:
    with pytest.raises(ToolError, match=message):
        edit(text, old, new)
