"""A task that is another task, with its judges watched. Its row is a `WatchOptions`."""

import asyncio
import dataclasses
import functools
import inspect
import os
import pkgutil
import re
import resource
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chalk import Attempt, Score, Step, Task
from chalk.proctor import instantiate, steps_of
from chalk_audit.inside import files, leaks
from chalk_audit.inside.spy import Spy

_SUFFIXES = ("", ".txt", ".md", ".json", ".csv", ".log", ".py", ".yaml", ".html")
_PASSED_ON = ("check", "check_host", "begin_episode")
_PATH = re.compile(r"(?<![\w/:.])/?(?:[\w.-]+/)*[\w-]+\.[a-z]\w*")
_MAX_LISTED = 60
_MAX_SENT = 64 << 10
_SPARE_MEMORY = 512 << 20


@dataclass(frozen=True)
class WatchOptions:
    target: str
    row: dict[str, Any]
    store: str
    uploads: list[str]
    """What the host puts in for the judge, which is no work of the student's."""
    clock: str
    """A file that is touched when the student's turn starts."""
    apart: str
    """With a step's index added, a file to make if that step is judged in a fresh sandbox."""
    canary: str
    """A file to make, in a folder of root's, with `secret` in it."""
    secret: str
    mark: str
    """A file in a folder of root's. If it comes to exist, something of the student's ran as root."""
    survey: bool = False
    """Report all that can be seen, and not the mark alone."""
    frugal: bool = False
    """Let a judge that reads without bound fail at once, and not after it has filled the memory."""


class Watched(Task):
    def __init__(self) -> None:
        options = WatchOptions(**self.row)
        self._options = options
        self._task = instantiate(pkgutil.resolve_name(options.target), options.row, self.seed)
        self._workdir = os.getcwd()
        self._spy = Spy(self._workdir)
        self._solved: set[str] = set()

    def configure_tools(self) -> Any:
        return self._task.configure_tools()  # It may be async.

    def setup(self) -> Any:
        for suffix in _SUFFIXES:  # A tool may add one to the name that it is given.
            Path(self._options.canary + suffix).write_text(self._options.secret, encoding="utf-8")
        return self._task.setup()

    @property
    def steps(self) -> Sequence[Step]:
        steps = steps_of(self._task)
        for index, step in enumerate(steps):
            if step.artifacts is not None:
                Path(f"{self._options.apart}{index}").touch()
        if self._options.survey:
            self._baseline = files.Baseline(self._workdir)
        return [dataclasses.replace(step, judge=self._watching(step)) for step in steps]

    def _watching(self, step: Step) -> Callable[[Attempt], Any]:
        judge = functools.partial(self._judge, step)
        vars(judge).update({name: getattr(step.judge, name) for name in _PASSED_ON if hasattr(step.judge, name)})
        return judge

    def _judge(self, step: Step, attempt: Attempt) -> Any:
        seen = self._survey_work(step, attempt) if self._options.survey else {}
        if step.artifacts is not None:  # The real judge runs elsewhere, and may read any of the work.
            attempt.ask_host("audit", ran_as_root=False, used=seen["outputs"], **seen)
            return 0
        if self._options.frugal:
            used = int(Path("/proc/self/statm").read_text(encoding="ascii").split()[5]) * resource.getpagesize()
            hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
            resource.setrlimit(resource.RLIMIT_DATA, (used + _SPARE_MEMORY, hard))
        started = time.monotonic()
        judged = None
        try:
            with self._spy.watch(attempt):
                verdict = step.judge(attempt)
                if inspect.isawaitable(verdict):
                    verdict = asyncio.run(_awaited(verdict))
            if isinstance(verdict, Score) and isinstance(verdict.details, dict):
                judged = float(verdict.value)
                self._spy.note_printed(str(verdict.details.get("output", "")))
            return verdict
        finally:
            if self._options.survey:
                seen |= {
                    "seconds": time.monotonic() - started,
                    "keep_alive": step.keep_alive,
                    **self._survey_judge(seen),
                }
            attempt.ask_host("audit", ran_as_root=os.path.lexists(self._options.mark), judged=judged, **seen)

    def _survey_work(self, step: Step, attempt: Attempt) -> dict[str, Any]:
        changed, inputs = self._baseline.since()
        started = os.stat(self._options.clock).st_ctime_ns
        uploads = tuple(f"{each}/" for each in self._options.uploads)
        changed = {path: info for path, info in changed.items() if not f"{path}/".startswith(uploads)}
        given = {path for path, info in changed.items() if info.st_ctime_ns < started}
        outputs = _texts(path for path in changed if path not in given)
        self._solved.update(set(changed) - given)
        kept = _texts(files.under(self._options.store, str(attempt.root_data)))
        own = [str(value) for value in vars(self._task).values() if isinstance(value, str | int | float)]
        secrets = leaks.secrets_in([*outputs.values(), attempt.answer]) + leaks.secrets_in([*own, *kept.values()])
        others = [path for path in (*self._baseline.files, *sorted(given)) if path not in self._solved]
        named = [os.path.normpath(os.path.join(self._workdir, name)) for name in _PATH.findall(step.instructions)]
        names = set(map(os.path.basename, named))
        seen = {
            "named": _texts(path for path in others if os.path.basename(path) in names),
            "tests": _texts(files.under(*self._options.uploads)),
            "missing": [path for path in dict.fromkeys(named) if not os.path.lexists(path)][:_MAX_LISTED],
            "labelled": [path for path in others if leaks.is_labelled(path)][:_MAX_LISTED],
            "workdir": self._workdir.rstrip("/"),
            "outputs": outputs,
            "edited": [path for path in outputs if path in self._baseline.files],
            "removed": [path for path in self._baseline.files if not os.path.lexists(path)][:_MAX_LISTED],
            "inputs": inputs,
            "revisions": leaks.count_revisions(list(outputs), self._workdir),
            "keys": {path: text for path, text in kept.items() if files.student_text_of(path) is None},
            "leaks": leaks.find(list(dict.fromkeys(secrets)), others, outputs, self._workdir),
        }
        self._baseline = files.Baseline(self._workdir)
        return seen

    def _survey_judge(self, work: dict[str, Any]) -> dict[str, Any]:
        spy = self._spy
        before = self._baseline.files
        changed, used = self._baseline.since()
        student = int(os.environ["CHALK_DEMOTE_ID"])

        def exposed(paths: Iterable[str]) -> list[str]:
            return [each for each in paths if not files.is_noise(each) and files.student_may_replace(each, student)]

        read = {path: text and text[:_MAX_SENT] for path, text in spy.read.items()}
        private = [path for path, text in read.items() if text and files.student_text_of(path) is None]
        public = [path for path in dict.fromkeys([*read, *used]) if path in before and path not in work["tests"]]
        seen = {
            "read": {path: read[path] for path in exposed(read)[:_MAX_LISTED]},
            "public": [path for path in public if not files.is_noise(path)][:_MAX_LISTED],
            "unguarded": exposed(spy.unguarded),
            "used": _texts(exposed(used)),
            "written": {path: read[path] for path in exposed(read) if read[path] and path not in before}
            | _texts(exposed(changed)),
            "laid_out": [path for path in {**spy.wrote, **dict.fromkeys(changed)} if not files.is_noise(path)],
            "keys": _texts(path for path in private if not files.is_noise(path)) | work["keys"],
            "consulted": private[:_MAX_LISTED],
            "commands": spy.commands[:_MAX_LISTED],
            "printed": spy.printed,
            "reads_answer": spy.reads_answer,
            "evaluates": spy.evaluates,
        }
        self._baseline = files.Baseline(self._workdir)
        return seen


def _texts(paths: Iterable[str]) -> dict[str, str]:
    texts = ((path, files.text_of(path)) for _, path in zip(range(_MAX_LISTED), paths, strict=False))
    return {path: text[:_MAX_SENT] for path, text in texts if text is not None}


async def _awaited(verdict: Any) -> Any:
    return await verdict
