"""Finds Go's tests, and has each one and its subtests call a function that is added to their file."""

import json
import re

from chalk.judges._repo.witness.log import Edits, WatchedTest

_PACKAGE = re.compile(r"^package \w+(?=\s*(//.*)?$)", re.MULTILINE)
# A function ends on its first line, or with a brace at the start of a line. A text in it may have such a brace too.
_END = r"^\}(?=\s*(?:func |var |type |const |//|/\*|\Z))"
_TEST = re.compile(rf"^(func (Test\w*)\(([a-z]\w*) \*testing\.T\) ?\{{)(.*\}}\s*$|(?s:.*?){_END})", re.MULTILINE)
_SUBTEST = re.compile(r"\.Run\(.*?func\(([a-z]\w*) \*testing\.T\) \{")
_NAME = re.compile(r"(?:^|[./: ])((Test\w*)(/.*)?)$")
# Cleanups run after any subtests, but before a panic has failed the test. A deferred call sees the panic.
_WITNESS = """
func WITNESS(t *testing.T) func() {
	note := func(state string) {
		if log, err := chalkos.OpenFile(LOG, chalkos.O_WRONLY|chalkos.O_APPEND, 0); err == nil {
			log.WriteString(state + "\\x00WITNESS\\x00" + t.Name() + "\\n")
			log.Close()
		}
	}
	note("started")
	t.Cleanup(func() {
		if !t.Failed() && !t.Skipped() {
			note("passed")
		}
	})
	return func() {
		if reason := recover(); reason != nil {
			t.Fail()
			panic(reason)
		}
	}
}
"""


def watch(edits: Edits, texts: dict[str, str], names: list[str], log: str) -> None:
    by_function: dict[str, list[re.Match[str]]] = {}
    for found in filter(None, map(_NAME.search, names)):
        by_function.setdefault(found[2], []).append(found)
    for number, (path, text) in enumerate(texts.items()):
        if not path.endswith("_test.go") or not _PACKAGE.search(text):
            continue
        tests = [test for test in _TEST.finditer(text) if test[2] in by_function]
        if not tests:
            continue
        witness = f"chalkWitness{number}"  # The files of a package share their names.
        for test in reversed(tests):
            start, function, parameter, body = test.groups()
            for found in by_function[function]:
                is_sure = not found[3] or _has_own_subtests(body, found[3])
                # If a test has passed, so has each of its subtests.
                edits.names[found.string] = WatchedTest([found[1], function], [function], is_sure)
            body = _SUBTEST.sub(rf"\g<0> defer {witness}(\1)();", body)
            text = f"{text[: test.start()]}{start} defer {witness}({parameter})();{body}{text[test.end() :]}"
        text = _PACKAGE.sub(r'\g<0>; import chalkos "os"', text, count=1)
        edits.files[path] = text + _WITNESS.replace("WITNESS", witness).replace("LOG", json.dumps(log))


def _has_own_subtests(body: str, subtest: str) -> bool:
    """A subtest is sure to be logged only if its function is written there, and not in a helper or a library."""
    return subtest.count("/") == 1 and len(_SUBTEST.findall(body)) == body.count(".Run(") > 0
