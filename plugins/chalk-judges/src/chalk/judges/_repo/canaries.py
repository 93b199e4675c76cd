"""Tests that must fail, in each language that the control knows."""

import re
from dataclasses import dataclass

from chalk.judges._repo.witness import javascript

_C = (".c", ".cc", ".cpp", ".cxx")
_FAILS_IN_JAVASCRIPT = "(...[t]) => { if (!t || !t.fail || !t.end) throw new Error(); t.fail(); t.end(); }"
# Perl's plan counts the assertions, so none is added. Each one becomes the canary.
_FAILS_IN_PERL = (
    "BEGIN { require Test::Builder; my $ok = Test::Builder->can('ok'); no warnings; "
    "*Test::Builder::ok = sub { $ok->($_[0], 0, 'NAME') } }"
)
# A canary below an annotation would take it over, so it goes below a blank line, a brace, a comment or an import.
_AFTER_NO_ANNOTATION = r'(?:\A\ufeff?|(?:[\n{};:]|\*/|"""|(?m:^[ \t]*(?://|# |import |from ).*))[ \t\r]*\n)'
# A script in any language may print TAP by itself.
_PRINTS_A_PLAN = re.compile(r"""(['"`]|\becho |\\n)1\.\.""")
_PRINTS_OK = re.compile(r"""(['"`]|\becho )(?:not )?ok(?= |\1)""")
_PRINTS_NOT = re.compile(r"""(['"`])not \1""")


@dataclass(frozen=True)
class _Style:
    """One way to write tests."""

    suffixes: tuple[str, ...]
    start: str
    """A pattern for how a test begins."""
    canary: str
    """START stands for the text that `start` has matched."""
    has_annotations: bool = False

    def places_in(self, text: str) -> list[re.Match[str]]:
        line = _AFTER_NO_ANNOTATION if self.has_annotations else r"(?m:^)\ufeff?"
        return list(re.finditer(rf"{line}(?P<indent>[ \t]*)(?=(?P<start>{self.start}))", text))

    def can_name(self, name: str) -> bool:
        """Whether `name` can stand in the canary's source as it is."""
        if '"NAME"' in self.canary:
            return not re.search(r'["\\]|[$#]\{', name)
        return name.isidentifier()

    def insert(self, text: str, place: re.Match[str], name: str) -> str:
        before, _, after = (part.replace("START", place["start"]) for part in self.canary.partition("NAME"))
        return f"{text[: place.end()]}{before}{name}{after}\n{place['indent']}{text[place.end() :]}"


_JUNIT = r"(?:@.*\n\s*)*@(?:\w+\.)*(?:Parameterized)?Test\b"
_STYLES = [
    _Style((".py",), r"(?:async )?def test|@\w", "def NAME(*_): assert 0", has_annotations=True),
    _Style(
        javascript.SUFFIXES,
        r"(?:it|test|tape|specify|QUnit\.test|Deno\.test)(?=[(.])",
        f'START("NAME", {_FAILS_IN_JAVASCRIPT});',
    ),
    _Style(("_test.go",), r"func (?:Test|Fuzz)", "func Test_NAME(t *testing.T) { t.Fail() }"),
    _Style(("_test.go",), r"func Example", "func Example_NAME() {\n// Output: none\n}"),
    _Style(
        (".java", ".groovy"), _JUNIT, "@Test public void NAME() { throw new AssertionError(); }", has_annotations=True
    ),
    _Style((".java",), r"public void test", "public void NAME() { throw new AssertionError(); }", has_annotations=True),
    _Style((".kt",), _JUNIT, "@Test fun NAME() { throw AssertionError() }", has_annotations=True),
    _Style((".scala",), r'test\("', 'test("NAME") { throw new AssertionError() }'),
    _Style(
        (".cs",),
        r"\[(?:Fact|Test|TestMethod)\]",
        "START public void NAME() { throw new System.Exception(); }",
        has_annotations=True,
    ),
    _Style((".rs",), r"#\[(?:\w+::)?test\b", "#[test] fn NAME() { panic!() }", has_annotations=True),
    _Style(_C, r"TEST(?:_F)?\(\w+,", "START NAME) { FAIL(); }"),
    _Style(_C, r"TEST_CASE ?\(", 'TEST_CASE("NAME") { REQUIRE(false); }'),
    _Style((".swift",), r"func test", "func NAME() { XCTFail() }"),
    _Style(
        (".php",),
        r"(?:#\[.*\n\s*)*public function \w",
        "public function NAME() { $this->fail(); }",
        has_annotations=True,
    ),
    _Style((".rb",), r"def test_", "def NAME; raise; end"),
    _Style((".rb",), r"""(?:it|test|specify)(?=[ (]['"])""", 'START("NAME") { raise }'),
    _Style((".exs",), r'test "', 'test "NAME" do flunk() end'),
    _Style((".dart",), r"test\(", 'test("NAME", () { fail(""); });'),
    _Style((".lua",), r"(?:it|test)(?=\()", 'START("NAME", function() error("") end)'),
    _Style((".R", ".r"), r"test_that\(", 'test_that("NAME", { fail() })'),
    _Style((".t", ".pl"), r"use Test::", _FAILS_IN_PERL),
    _Style((".bats",), r"@test ", '@test "NAME" {\n false\n}'),
]


def with_canary(path: str, text: str, name: str, near: str | None = None) -> str:
    """Add a test called `name`, before the test that has the words `near`, or else before the last one.

    A runner may stop at its first failure, so a canary comes late. The text is unchanged if its style is unknown.
    """
    end = len(text) if near is None else text.find(near)
    for style in _STYLES:
        if path.endswith(style.suffixes) and style.can_name(name):
            places = [place for place in style.places_in(text) if place.end() <= end]
            if places:
                return style.insert(text, places[-1], name)
    return text


def with_failing_tap(text: str, name: str) -> str:
    """Make a script that prints TAP by itself print only failures."""
    if not (_PRINTS_A_PLAN.search(text) and _PRINTS_OK.search(text)):
        return text
    return _PRINTS_NOT.sub(r"\1\1", _PRINTS_OK.sub(rf"\1not ok {name}", text))
