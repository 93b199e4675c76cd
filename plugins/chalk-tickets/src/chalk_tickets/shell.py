"""Reading a shell command without running it."""

import posixpath
import re
import shlex
from collections.abc import Iterator

_INTERPRETER = re.compile(r"(ba|z|da)?sh|source|\.|python[\d.]*|node|ruby|perl")
# What may stand before a program: a wrapper, its number, a keyword or a variable.
_PREFIX = re.compile(
    r"env|exec|command|time|timeout|nice|nohup|xvfb-run|uv|poetry|pipenv|bundle|npx|run|[\d.]+[smh]?(?<!^\.)"
    r"|if|then|else|do|!|\{|.*=.*"
)


def words_of(command: str) -> list[str]:
    lexer = shlex.shlex(command.replace("\n", "\n;"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:  # bash knows more ways to quote
        return command.split()


def scripts_run_by(command: str) -> Iterator[str]:
    """Each is given below every folder entered so far, as a subshell or a `cd -` may have left the later ones."""
    folders, expect = [""], "program"
    for word in words_of(command):
        if word and not word.strip(";&|()"):
            expect = "program"
        elif word.startswith("-") or word == "pipefail" or (expect == "program" and _PREFIX.fullmatch(word)):
            continue
        elif expect == "folder":
            folders, expect = [*folders, word, posixpath.join(folders[-1], word)], ""
        elif expect == "program" and (word == "cd" or _INTERPRETER.fullmatch(posixpath.basename(word))):
            expect = "folder" if word == "cd" else "script"
        elif expect:
            if expect == "script" and " " in word:  # as in `bash -c`
                yield from scripts_run_by(word)
            if expect == "script" or "/" in word:
                yield from (posixpath.normpath(posixpath.join(folder, word)) for folder in folders)
            expect = ""
