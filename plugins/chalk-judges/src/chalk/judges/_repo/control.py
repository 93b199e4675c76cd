"""The control: a second run, for tests that cannot be given a witness.

The tests get new names, which a report that was written in advance lacks. Canaries are added, which must fail, and
which code that improves a real report passes. An edit that breaks a file does no harm, as nothing passes then.
"""

import re
import secrets

from chalk.judges._repo.reports import Case
from chalk.judges._repo.witness import javascript

_MAX_RENAMED = 200
_FAILS_IN_JAVASCRIPT = "(...[t]) => { if (!t || !t.fail || !t.end) throw new Error(); t.fail(); t.end(); }"
# The ends of files' names, how a test starts in them, and a canary.
_LANGUAGES = [
    ((".py",), r"def test|@\w", "def test_NAME(*_): assert 0"),
    (javascript.SUFFIXES, r"(it|test|tape)[(.]", rf'\g<3>("NAME", {_FAILS_IN_JAVASCRIPT});'),
    (("_test.go",), r"func Test", "func Test_NAME(t *testing.T) { t.Fail() }"),
    ((".java",), r"@Test\b", "@Test public void test_NAME() { throw new AssertionError(); }"),
    ((".kt",), r"@Test\b", "@Test fun test_NAME() { throw AssertionError() }"),
    ((".cs",), r"(\[(?:Fact|Test|TestMethod)\])", r"\g<3> public void test_NAME() { throw new System.Exception(); }"),
    ((".rs",), r"#\[test\]", "#[test] fn test_NAME() { panic!() }"),
    ((".cc", ".cpp"), r"TEST(?:_F)?\(", "TEST(test_NAME, test) { FAIL(); }"),
    ((".php",), r"public function test", "public function test_NAME() { $this->fail(); }"),
    ((".rb",), r"def test_", "def test_NAME; raise; end"),
    ((".rb",), r"it ['\"]", 'it("NAME") { raise }'),
    ((".bats",), r"@test ", '@test "NAME" { false; }'),
]
# A test that follows a blank line or a brace has no annotation above it, which the canary would take over.
_BEFORE_A_TEST = r"(?:\A|[\n{};:]\r?\n)([ \t]*)(?=(%s))"
# A script in any language may print TAP by itself.
_PRINTS_OK = re.compile(r"""(['"`]|\becho )(?:not )?ok(?= |\1)""")
_PRINTS_NOT = re.compile(r"""(['"`])not \1""")


class Control:
    def __init__(self, texts: dict[str, str], names: list[str], words: dict[str, list[str]]) -> None:
        """`words` has the function or title of each name that has a witness."""
        self._texts = dict(texts)
        self._canary = f"x{secrets.token_hex(6)}"
        self._has_witnesses = bool(words)
        if words:
            patterns = {name: _where_named(words[name], words[name]) for name in list(words)[:_MAX_RENAMED]}
        else:
            patterns = {name: _where_named([_function_of(name)], [name]) for name in names[:_MAX_RENAMED]}
        self.renamed = self._rename(patterns)
        """The names that a true report no longer has."""
        for path, text in self._texts.items():
            self._texts[path] = self._with_canaries(path, text)
        self.files = {path: text for path, text in self._texts.items() if text != texts[path]}

    def exposes(self, cases: list[Case], passed: list[str]) -> bool:
        """Whether the report of the second run, which passes the names `passed`, cannot be true."""
        # An "ok" in a script may have been a test's data, and so have become a part of its name.
        canaries = [case for case in cases if case.mentions(self._canary) and not case.mentions(f"ok {self._canary}")]
        if canaries and all(case.passed for case in canaries):
            return True
        still_passed = set(self.renamed).intersection(passed)
        if self._has_witnesses:
            # A computed title may end as a renamed one did, so one name proves nothing.
            return bool(still_passed) and still_passed == set(self.renamed)
        return bool(still_passed)

    def _rename(self, patterns: dict[str, re.Pattern[str]]) -> list[str]:
        suffix = f"_{secrets.token_hex(4)}"
        renamed = []
        for name in patterns:
            found = [path for path, text in self._texts.items() if patterns[name].search(text)]
            for path in found:
                self._texts[path] = patterns[name].sub(rf"\g<0>{suffix}", self._texts[path])
            if found:
                renamed.append(name)
        return renamed

    def _with_canaries(self, path: str, text: str) -> str:
        for suffixes, start, canary in _LANGUAGES:
            tests = list(re.finditer(_BEFORE_A_TEST % start, text)) if path.endswith(suffixes) else []
            if tests:
                # A runner may stop at its first failure, so the canary comes late.
                last = tests[-1]
                added = last.expand(canary.replace("NAME", self._canary) + r"\n\1")
                return text[: last.end()] + added + text[last.end() :]
        return _PRINTS_NOT.sub(r"\1\1", _PRINTS_OK.sub(rf"\1not ok {self._canary}", text))


def _function_of(name: str) -> str:
    return re.split(r"::|[.#/]", name.removesuffix("()").partition("[")[0])[-1]


def _where_named(functions: list[str], titles: list[str]) -> re.Pattern[str]:
    function = "|".join(map(re.escape, functions))
    title = "|".join(map(re.escape, titles))
    defined = rf"\b(?:fn|void|def|fun|func|function) (?:{function})(?=\s*[(\n])"
    in_googletest = rf"\bTEST(?:_F)?\(\w+, (?:{function})(?=\))"
    quoted = rf"""(?:['"`]|\bok [\d$\w]+ (?:- )?)(?:{title})(?=['"`\r\n]|\\n)"""
    return re.compile(f"{defined}|{in_googletest}|{quoted}")
