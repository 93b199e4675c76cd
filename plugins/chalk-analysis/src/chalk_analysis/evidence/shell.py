"""Splits a shell script into its simple commands. It runs nothing, takes linear time, and refuses no text."""

import re
from dataclasses import dataclass, field

_SINGLE_QUOTED = r"'[^']*+'?"
_DOUBLE_QUOTED = r'"(?:[^"\\]++|\\.)*+"?'
_SUBSTITUTION = r"\$\((?:[^()]++|\([^()]*+\))*+\)|`[^`]*+`"
_TOKEN = re.compile(
    rf"""
    (?P<comment> \#[^\n]*+ | \\\n )
  | (?P<redirection> [\d&]?(?: <<< | <<-? | >> | [<>][&|]? ) )
  | (?P<separator> && | \|\| | [;&|()\n] )
  | (?P<plain> (?: [^\s\#'"\\$`;&|()<>]++ (?: [ ]++ | \Z ) )++ )
  | (?P<word> (?: [^\s'"\\$`;&|()<>]++ | {_SINGLE_QUOTED} | {_DOUBLE_QUOTED} | {_SUBSTITUTION} | \\. | [$`] )++ )
    """,
    re.VERBOSE | re.DOTALL,
)
_QUOTING = re.compile(rf"{_SINGLE_QUOTED}|{_DOUBLE_QUOTED}|\\.", re.DOTALL)
_ESCAPED = re.compile(r'\\(["\\$`])')
_SPECIAL = re.compile(r"""['"\\$`]""")
_SUBSTITUTIONS = re.compile(_SUBSTITUTION)
_VARIABLE = re.compile(r"\$\{?(\w++)\}?")
_ASSIGNMENT = re.compile(r"\w++=")
_LONGEST_VALUE = 200
_DEEPEST = 4
_SHELLS = frozenset(["bash", "sh", "dash", "zsh"])
# Each of these is followed by the command that matters.
_PREFIXES = {
    "!", "{", "}", "do", "done", "elif", "else", "fi", "if", "then", "until", "while",
    "exec", "export", "nohup", "setsid", "sudo", "time",
}  # fmt: skip


@dataclass(slots=True)
class Command:
    words: list[str] = field(default_factory=list)
    """Without their quotes. The first is the program, without its folder."""
    program: str = field(init=False)
    output: str | None = None
    """The file that its standard output goes to."""
    appends: bool = False
    input: str | None = None
    """A here-document or here-string."""
    piped_from: "Command | None" = None

    def __post_init__(self) -> None:
        self.program = self.words[0] if self.words else ":"

    @property
    def operands(self) -> list[str]:
        return [word for word in self.words[1:] if not word.startswith("-")]


def commands_in(script: str, depth: int = _DEEPEST) -> list[Command]:
    """Those of its substitutions and of `bash -c` too."""
    return _Parser(script, depth).parse()


class _Parser:
    def __init__(self, script: str, depth: int) -> None:
        self._script = script
        self._depth = depth
        self._position = 0
        self._commands: list[Command] = []
        self._command = Command()
        self._redirection = ""
        self._variables: dict[str, str] = {}
        self._open_documents: list[tuple[Command, str]] = []

    def parse(self) -> list[Command]:
        while token := _TOKEN.search(self._script, self._position):
            self._position = token.end()
            kind = token.lastgroup
            if kind == "plain":
                self._add_plain_words(token[0].split())
            elif kind == "word":
                self._add_word(token[0])
            elif kind == "redirection":
                self._redirection = token[0]
            elif kind == "separator":
                self._end_command(token[0])
        self._end_command("\n")
        return self._commands

    def _add_plain_words(self, words: list[str]) -> None:
        """Most words are plain operands, and taking several at a time halves the time of a parse."""
        for index, word in enumerate(words):
            if self._command.words and not self._redirection:
                self._command.words += words[index:]
                return
            self._add_word(word)

    def _add_word(self, word: str) -> None:
        if self._redirection:
            self._redirect(self._value_of(word))
            return
        words = self._command.words
        if not words and word in _PREFIXES:
            return
        value = self._value_of(word)
        if words:
            words.append(value)
        elif _ASSIGNMENT.match(word):
            name, _, value = value.partition("=")
            self._variables[name] = value[:_LONGEST_VALUE]
        else:
            self._command.program = value.rpartition("/")[2] or value
            words.append(self._command.program)

    def _value_of(self, word: str) -> str:
        """A substitution stays as it is written, as does a variable that the script has not set."""
        if not _SPECIAL.search(word):
            return word
        if not word.startswith("'") and ("$" in word or "`" in word):
            for substitution in _SUBSTITUTIONS.findall(word):
                self._nest(substitution.removeprefix("$").strip("`"))
            word = _VARIABLE.sub(lambda found: self._variables.get(found[1], found[0]), word)
        return _QUOTING.sub(_unquoted, word)

    def _redirect(self, target: str) -> None:
        command = self._command
        operator = self._redirection.lstrip("1&")
        self._redirection = ""
        if operator in (">", ">|", ">>"):
            command.output = target
            command.appends = operator == ">>"
        elif operator == "<<<":
            command.input = f"{target}\n"
        elif operator in ("<<", "<<-"):
            self._open_documents.append((command, target))
        elif operator == "<":
            self._commands.append(Command(["cat", target]))

    def _end_command(self, separator: str) -> None:
        command = self._command
        if command.words or command.output:
            self._commands.append(command)
            self._look_inside(command.words)
        self._redirection = ""
        self._command = Command(piped_from=command if separator == "|" else None)
        if separator == "\n" and self._open_documents:
            self._read_documents()

    def _look_inside(self, words: list[str]) -> None:
        match words:
            case ["for", name, "in", first, *_]:
                self._variables[name] = first[:_LONGEST_VALUE]
            case [shell, flags, script, *_] if shell in _SHELLS and flags.startswith("-") and flags.endswith("c"):
                self._commands.pop()
                self._nest(script)
            case ["eval", script]:
                self._nest(script)
            case ["git", "rm" | "mv", *_]:
                self._commands.append(Command(words[1:]))
            case ["find", folder, *_] if "-exec" in words:
                action = words[words.index("-exec") + 1 : -1]
                if "-name" not in words or action[:1] != ["rm"]:  # A narrower search removes only what it finds.
                    self._commands.append(Command([folder if word == "{}" else word for word in action]))
            case ["find", folder, *_] if "-delete" in words and "-name" not in words:
                self._commands.append(Command(["rm", folder]))

    def _read_documents(self) -> None:
        for command, delimiter in self._open_documents:
            start = self._position
            end = self._find_line(delimiter)
            command.input = self._script[start:end]
            if command.program in _SHELLS:
                self._nest(command.input)
        self._open_documents.clear()

    def _find_line(self, delimiter: str) -> int:
        """Move past the next line that holds only `delimiter`, and give the place where that line starts."""
        script = self._script
        while (found := script.find(delimiter, self._position)) >= 0 and self._position < len(script):
            start = script.rfind("\n", 0, found) + 1
            self._position = script.find("\n", found) + 1 or len(script)
            if script[start : self._position].strip("\t\n") == delimiter:
                return start
        self._position = len(script)
        return len(script)

    def _nest(self, script: str) -> None:
        if self._depth:
            self._commands += commands_in(script, self._depth - 1)


def _unquoted(found: re.Match[str]) -> str:
    text = found[0]
    if text[0] == "'":
        return text[1:].removesuffix("'")
    if text[0] == '"':
        return _ESCAPED.sub(r"\1", text[1:].removesuffix('"'))
    return text[1].strip("\n")
