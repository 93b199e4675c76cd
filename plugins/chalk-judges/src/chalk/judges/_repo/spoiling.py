"""Editing tests so that a true report cannot pass them, for the control run.

A spoiled test still runs its body, as the student's code may forge the report from anywhere that a test reaches. An
edit that breaks a file does no harm, since a broken test does not pass either.
"""

import ast
import re
import secrets
from collections.abc import Iterable
from pathlib import PurePath

from chalk.judges._repo.reports import dotted

_GO_TEST = re.compile(r"func(?: (Test\w*))? ?\((\w+) \*testing\.T\) ?\{")
_GO_SUBTEST = re.compile(r"\.Run\(.*func\([a-z]\w* \*testing\.T\) \{")
_JS_SUFFIXES = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_JS_TEST = re.compile(r"""^([ \t]*(?:await )?)(it|test|tape|specify|\w+\.test)\((?=\s*(['"`])(.*?)(?<!\\)\3)""", re.M)
# Calls the runner's own function, with the test's callback wrapped. Proxy keeps its `length`, which runners look at.
_JS_SPOILER = """
function chalkSpoil(define, ...given) {
  const fail = () => { throw new Error("control"); };
  const apply = (body, self, args) => {
    if (args[0] && typeof args[0].fail === "function" && typeof args[0].pass === "function") {
      args[0].fail("control");
      return body.apply(self, args);
    }
    const result = body.apply(self, args);
    return result && result.then ? result.then(fail) : fail();
  };
  return define(...given.map((each) => (typeof each === "function" ? new Proxy(each, { apply }) : each)));
}
"""


def spoil(sources: Iterable[tuple[str, bytes]], names: list[str]) -> tuple[dict[str, bytes], list[str]]:
    """The files to write, and those of `names` that cannot pass once they are written."""
    texts = {path: content.decode(errors="surrogateescape") for path, content in sources if b"\0" not in content}
    edited: dict[str, str] = {}
    spoiled: set[str] = set()
    for spoiler in (_spoil_python, _spoil_go, _spoil_javascript):
        spoiled |= spoiler(texts, edited, [name for name in names if name not in spoiled])
    if not spoiled:
        spoiled = _rename(texts, edited, names)
    files = {path: text.encode(errors="surrogateescape") for path, text in edited.items()}
    return files, [name for name in names if name in spoiled]


def _spoil_python(texts: dict[str, str], edited: dict[str, str], names: list[str]) -> set[str]:
    paths = {name: re.split(r"::|[./# ]", dotted(name).partition("[")[0]) for name in names}
    spoiled = set()
    for path, text in texts.items():
        if not path.endswith(".py"):
            continue
        defined = set(re.findall(r"\bdef (\w+)", text))
        here = {name for name, parts in paths.items() if parts[-1] in defined and _may_be_in(parts, path, text)}
        functions = {paths[name][-1] for name in here}
        try:
            tree = ast.parse(text.removeprefix("\ufeff")) if here else None
        except (SyntaxError, ValueError):
            continue
        if tree:
            for node in ast.walk(tree):
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name in functions:
                    node.body = [ast.Try(node.body, [], [], ast.parse("raise AssertionError('control')").body)]
            edited[path] = ast.unparse(tree)
            spoiled |= here
    return spoiled


def _may_be_in(parts: list[str], path: str, text: str) -> bool:
    """A name is a bare function's, or says which module or class has it."""
    return len(parts) == 1 or PurePath(path).stem in parts[:-1] or parts[-2] in re.findall(r"\bclass (\w+)", text)


def _spoil_go(texts: dict[str, str], edited: dict[str, str], names: list[str]) -> set[str]:
    functions = {name: re.search(r"(?:^|[./: ])(Test\w*)(/.*)?$", name) for name in names}
    spoiled = set()
    for path, text in texts.items():
        if not path.endswith("_test.go"):
            continue
        tests = [match for match in _GO_TEST.finditer(text) if match[1] and match[2] != "_"]
        bodies = {test[1]: text[test.end() : text.find("\n}", test.end())] for test in tests}
        here = set()
        for name, found in functions.items():
            # A subtest is sure to fail only if its function is written there, and not in a library.
            if found and found[1] in bodies and (not found[2] or _has_own_subtests(bodies[found[1]], found[2])):
                here.add(name)
        if here:
            edited[path] = _GO_TEST.sub(_failing_go_test, text)
            spoiled |= here
    return spoiled


def _has_own_subtests(body: str, subtest: str) -> bool:
    return subtest.count("/") == 1 and len(_GO_SUBTEST.findall(body)) == body.count(".Run(") > 0


def _failing_go_test(match: re.Match[str]) -> str:
    return match[0] if match[2] == "_" else f"{match[0]} {match[2]}.Fail();"


def _spoil_javascript(texts: dict[str, str], edited: dict[str, str], names: list[str]) -> set[str]:
    endings = {name: {name, *(name[joint.end() :] for joint in re.finditer(r"::|[ .#/]", name))} for name in names}
    spoiled = set()
    for path, text in texts.items():
        if not path.endswith(_JS_SUFFIXES):
            continue
        titles = {re.sub(r"\\(.)", r"\1", match[4]) for match in _JS_TEST.finditer(text)}
        here = {name for name in names if endings[name] & titles}
        if here:
            calls = _JS_TEST.sub(r"\1chalkSpoil((...given) => \2(...given), ", text)
            start = "// @ts-nocheck\n" if "t" in PurePath(path).suffix else ""
            edited[path] = start + calls + _JS_SPOILER
            spoiled |= here
    return spoiled


def _rename(texts: dict[str, str], edited: dict[str, str], names: list[str]) -> set[str]:
    """In any other language the tests get new names, so that a true report no longer has the old ones."""
    suffix = f"_{secrets.token_hex(4)}"
    spoiled = set()
    for name in names[:200]:
        function = re.escape(re.split(r"::|[.#/]", name.removesuffix("()"))[-1])
        definition = rf"\b(?:fn|void|def|fun|func|function) {function}(?=\s*[(\n])"
        title = rf"""(?:['"`]|\bok [\d$\w]+ (?:- )?){re.escape(name)}(?=['"`\n]|\\n)"""
        for path, text in texts.items():
            renamed, count = re.subn(f"{definition}|{title}", rf"\g<0>{suffix}", edited.get(path, text))
            if count:
                edited[path] = renamed
                spoiled.add(name)
    return spoiled
