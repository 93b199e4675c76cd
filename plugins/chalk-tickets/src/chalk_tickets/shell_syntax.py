"""Reading a shell command without running it."""

import itertools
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
    folders = [""]
    for words in _simple_commands(command):
        program, *arguments = words
        script = ""
        if program == "cd":
            if arguments:
                folders += [arguments[0], posixpath.join(folders[-1], arguments[0])]
        elif _INTERPRETER.fullmatch(posixpath.basename(program)):
            script = next(iter(arguments), "")
        elif "/" in program:
            script = program
        if " " in script:  # It may be a command, as in `bash -c`.
            yield from scripts_run_by(script)
        if script:
            yield from (posixpath.normpath(posixpath.join(folder, script)) for folder in folders)


def _simple_commands(command: str) -> Iterator[list[str]]:
    """Each program with its arguments, less the options and whatever stands before the program."""
    for is_operator, group in itertools.groupby(words_of(command), _is_operator):
        words = [word for word in group if not word.startswith("-") and word != "pipefail"]
        words = list(itertools.dropwhile(_PREFIX.fullmatch, words))
        if words and not is_operator:
            yield words


def _is_operator(word: str) -> bool:
    return bool(word) and not word.strip(";&|()")
