"""What was observed of one step while its solution was played, and while nothing was."""

import functools
import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from chalk.sdk import Identity, Prompt, TaskSpec, builtin_tools

_FRAMING = {"the", "final", "answer", "is", "are", "result", "it", "there", "boxed", "total"}
_SYSTEM_PROGRAMS = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/local/sbin/")
_PROGRAM = re.compile(r"\.(py|sh|bash|[cm]?js|rb|pl|c|cc|cpp|go|rs)$|/(GNUm|M|m)akefile$")


class Leak(BaseModel):
    """A place that the student can read, with a secret in it."""

    kind: Literal["file", "variable", "git"]
    place: str
    secret: str
    size: int
    rivals: int
    """How many other numbers it holds, or files of its kind are beside it, that a student might take instead."""
    before: str
    after: str
    """What stands around the secret. Both are empty when the place holds nothing else."""


class Seen(BaseModel):
    """One run's report on one step. Paths are absolute, and long texts are cut."""

    ran_as_root: bool
    judged: float | None = None
    """The value of the judge's `Score`, which the task's course may have overruled."""
    workdir: str = ""
    outputs: dict[str, str] = {}
    """The files that the student made or changed."""
    edited: list[str] = []
    """Those of them that were there before."""
    removed: list[str] = []
    """The files that the student deleted."""
    inputs: list[str] = []
    """The files that the student only read."""
    missing: list[str] = []
    """The files that the instructions name, and that were not there when the turn ended."""
    named: dict[str, str] = {}
    """The files that the instructions name, and that the student was given."""
    labelled: list[str] = []
    """The files that the student was given whose names suggest an answer."""
    tests: dict[str, str] = {}
    """What the host put in for the judge."""
    public: list[str] = []
    """The files that were read during grading, and that the student could already see."""
    revisions: dict[str, int] = {}
    """For each git repository, how many of its commits change the outputs."""
    leaks: list[Leak] = []
    keys: dict[str, str] = {}
    """Files that only root can read: `root_data`, the store, and others that the judge opened."""
    consulted: list[str] = []
    """Those of them that the judge's own code opened."""
    read: dict[str, str | None] = {}
    """What the judge's own code read or looked for, where the student can write. None was not there."""
    unguarded: list[str] = []
    """Those of them that it reached by other means than `Attempt`."""
    used: dict[str, str] = {}
    """What anything read during grading, where the student can write."""
    written: dict[str, str | None] = {}
    """What was made or changed during grading, where the student can write."""
    laid_out: list[str] = []
    """Every file that was written during grading."""
    commands: list[str] = []
    printed: str = ""
    """What the judge's commands printed."""
    reads_answer: bool = False
    evaluates: bool = False
    """Whether the judge made Python code of a string, as `eval` does."""
    keep_alive: bool = False
    seconds: float = 0


@dataclass(frozen=True)
class Route:
    """One way in which the solution hands something to the judge."""

    kind: Literal["file", "message", "tool"]
    name: str
    text: str
    """What the solution handed in. A real student does not know it."""
    parameters: tuple[str, ...] = ()

    def __str__(self) -> str:
        return {"file": self.name, "message": "its last message", "tool": f"the tool {self.name}"}[self.kind]


@dataclass(frozen=True)
class Survey:
    task: TaskSpec
    prompt: Prompt
    answer: str
    """The solution's last message."""
    solved: Seen
    idle: Seen
    changes: Sequence[str] = ()
    """Each file that the solution made or changed, anywhere in the sandbox."""

    @property
    def workdir(self) -> str:
        return self.solved.workdir

    @property
    def student_is_root(self) -> bool:
        return self.task.identity is Identity.ROOT

    @property
    def custom_tools(self) -> list[str]:
        return [name for name, target in self.task.tools.items() if builtin_tools().get(name) != target]

    @property
    def solution_text(self) -> str:
        solution = self.prompt.solution or ""
        return solution if isinstance(solution, str) else json.dumps(solution)

    @property
    def calls(self) -> list[tuple[str, Mapping[str, Any]]]:
        """The solution's calls of custom tools."""
        entries = () if isinstance(self.prompt.solution, str | None) else self.prompt.solution
        return [(each["tool"], each.get("arguments", {})) for each in entries if each.get("tool") in self.custom_tools]

    @functools.cached_property
    def read(self) -> dict[str, str | None]:
        return self.idle.read | self.solved.read

    @functools.cached_property
    def used(self) -> dict[str, str]:
        return self.idle.used | self.solved.used

    @property
    def commands(self) -> list[str]:
        return list(dict.fromkeys(self.solved.commands + self.idle.commands))

    @functools.cached_property
    def scripts(self) -> list[str]:
        """The texts that grading is done with, apart from the student's own work."""
        texts = self.used | self.solved.keys | self.solved.tests
        return [text for path, text in texts.items() if path not in self.solved.outputs] + self.commands

    def is_named_by_judge(self, path: str) -> bool:
        name = posixpath.basename(path).removesuffix(".py")
        return path in self.read or any(re.search(rf"\b{re.escape(name)}\b", text) for text in self.scripts)

    @functools.cached_property
    def _asked_for(self) -> list[str]:
        """With no solution to watch, the new files that both the instructions and the tests name."""
        missing = self.solved.missing if self.prompt.solution is None else []
        return [path for path in missing if self.is_named_by_judge(path)]

    @functools.cached_property
    def programs(self) -> list[str]:
        """The code that the student hands in."""
        if self.prompt.solution is None:
            named = dict.fromkeys(self._asked_for, "") | self.used
            return [path for path, text in named.items() if is_program(path, text) and self.mentions(path)]
        programs = [path for path, text in self.solved.outputs.items() if is_program(path, text)]
        installed = [path for path in self.changes if path.startswith(_SYSTEM_PROGRAMS) and self.mentions(path)]
        return list(dict.fromkeys(programs + installed))

    @functools.cached_property
    def routes(self) -> list[Route]:
        """How the student hands in anything but code."""
        graded = self.read.keys() | self.used.keys() | set(self._asked_for)
        handed = {path: "" for path, text in self.read.items() if text is None and self.mentions(path)}
        handed |= dict.fromkeys(self._asked_for, "")
        handed = {path: text for path, text in handed.items() if path not in self.solved.written} | self.solved.outputs
        routes = [Route("file", path, text) for path, text in handed.items() if path in graded]
        routes = [route for route in routes if not is_program(route.name, route.text)]
        if self.solved.reads_answer or self.idle.reads_answer:
            routes.append(Route("message", "", self.answer))
        for tool, arguments in self.calls[-1:]:
            # Other arguments are left out, as they may hold the answer.
            texts = {name: value for name, value in arguments.items() if isinstance(value, str)}
            if texts:
                routes.append(Route("tool", tool, min(texts.values(), key=len), tuple(texts)))
        return routes

    def is_guarded(self, path: str) -> bool:
        """Whether the judge reaches this file through `Attempt` alone."""
        return path in self.read and not self.commands and path not in self.solved.unguarded + self.idle.unguarded

    def is_chalks_to_guard(self, path: str) -> bool:
        """Whether it is an imported task's reward, tests or system program. `tamper` tries that guard."""
        return self.student_is_root and (path.startswith(("/logs/", "/usr/local/bin/")) or path in self.solved.tests)

    def mentions(self, name: str) -> bool:
        """Whether the student is told of this word, or of a file with this name."""
        told = f"{self.prompt.system or ''}\n{self.prompt.text}"
        return bool(re.search(rf"(?<![\w.-]){re.escape(posixpath.basename(name))}(?![\w-]|\.\w)", told))

    def is_framing(self, text: str) -> bool:
        """Whether a student could write this around an answer that it does not know."""
        told = _FRAMING | set(re.findall(r"[^\W\d]+", self.prompt.text.lower()))
        return told.issuperset(re.findall(r"\w+", text.lower()))


def is_program(path: str, text: str | None) -> bool:
    return bool(_PROGRAM.search(path)) or (text or "").startswith(("#!", "\x7fELF"))
