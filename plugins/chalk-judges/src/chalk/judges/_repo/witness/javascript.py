"""Finds the tests of JavaScript and TypeScript, and has them defined through `witness.js`, which joins their file."""

import json
import re
from pathlib import Path

from chalk.judges._repo.reports import endings_of
from chalk.judges._repo.witness.log import Edits, WatchedTest

SUFFIXES = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_TEST = re.compile(r"""^([ \t]*(?:await )?)(it|test|tape|specify|\w+\.test)\((?=\s*(['"`])(.*?)(?<!\\)\3)""", re.M)
_IMPORTS = re.compile(r"""^import\s*[\w{*'"]""", re.MULTILINE)
# Jest reads its settings from a file's first comment.
_HEAD = re.compile(r"\ufeff?(#!.*\n)?(\s*/\*(?s:.*?)\*/)?")
# Tests that run in a browser, or on a mock of the disk, cannot write to the log.
_NO_DISK = re.compile(r"""\bkarma\b|--browser|mock-fs|memfs|\.mock\(['"](node:)?fs['"]""")
# Their assertions neither throw nor tell the test.
_FAILS_QUIETLY = re.compile(r"jasmine|qunit|\bexpect\.soft\b", re.IGNORECASE)


def watch(edits: Edits, texts: dict[str, str], names: list[str], log: str, command: str) -> None:
    scripts = {path: text for path, text in texts.items() if path.endswith(SUFFIXES)}
    if any(map(_NO_DISK.search, [command, *scripts.values()])):
        return
    by_title: dict[str, list[str]] = {}
    for name in names:
        for ending in endings_of(name):
            by_title.setdefault(ending, []).append(name)
    fails_quietly = any(map(_FAILS_QUIETLY.search, [command, *texts.values()]))
    for path, text in scripts.items():
        tests = [test for test in _TEST.finditer(text) if _title_of(test) in by_title]
        if not tests:
            continue
        for title in set(map(_title_of, tests)):
            for name in by_title[title]:
                _note(edits, name, title, path + text)
        for test in reversed(tests):
            call = f"{test[1]}chalkWitness((...given) => {test[2]}(...given), "
            text = text[: test.start()] + call + text[test.end() :]
        edits.files[path] = _with_witness(path, text, log)
        edits.may_miss_a_failure |= fails_quietly


def _note(edits: Edits, name: str, title: str, file: str) -> None:
    """A name may only happen to end with the title. So the file must also have the word before it, as of its group."""
    group = re.findall(r"\w+", name.removesuffix(title))
    if not group or group[-1] in file:
        titles = [*edits.names[name].keys, title] if name in edits.names else [title]
        edits.names[name] = WatchedTest(titles, titles, is_sure=True)


def _title_of(test: re.Match[str]) -> str:
    return re.sub(r"\\(.)", r"\1", test[4])


def _with_witness(path: str, text: str, log: str) -> str:
    witness = Path(__file__).with_name("witness.js").read_text()
    witness = witness.replace("CHALK_LOG", json.dumps(log)).replace("CHALK_FILE", json.dumps(path))
    if _IMPORTS.search(text):
        witness += 'import * as chalkFs from "fs";\nimport * as chalkAssert from "assert";\n'
    unchecked = "/* eslint-disable */"
    if "t" in Path(path).suffix:
        unchecked += " // @ts-nocheck\n"
    return _HEAD.sub(lambda head: head[0] + unchecked, text, count=1) + "\n" + witness
