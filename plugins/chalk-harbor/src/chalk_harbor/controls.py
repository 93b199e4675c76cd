"""Running a step's tests in fresh sandboxes, on a turn's files with some of them taken away."""

import dataclasses
import posixpath
from collections.abc import Collection, Mapping
from contextlib import AbstractAsyncContextManager

from chalk.sdk import Grading, snapshots

_HOLLOW = b"#\n"


def open_control(grading: Grading) -> AbstractAsyncContextManager[Grading]:
    task = grading.task
    # The student's sandbox still holds its GPUs, so a control could wait for them for ever.
    return grading.control(dataclasses.replace(task, resources=dataclasses.replace(task.resources, gpus=0)))


class Work:
    """The files that a turn left."""

    def __init__(self, grading: Grading, entries: Mapping[str, snapshots.Entry]) -> None:
        self.files = {path for path, entry in entries.items() if entry.kind != snapshots.Kind.FOLDER}
        self._grading = grading
        self._entries = entries
        self._scores: dict[tuple[frozenset[str], frozenset[str]], float] = {}

    @classmethod
    async def take(cls, grading: Grading, at_least: Collection[str]) -> "Work":
        """A student must not escape the controls by leaving too much, so `at_least` these paths are taken."""
        sandbox = grading.desk.sandbox
        layer = await snapshots.take(sandbox, grading.store, sandbox.spec.quota.disk)
        if layer.what_is_missing():
            layer = await snapshots.take(sandbox, grading.store, sandbox.spec.quota.disk, paths=list(at_least))
        return cls(grading, snapshots.merged(grading.store, layer))

    def holds(self, path: str, text: str) -> bool:
        entry = self._entries.get(path)
        if not (entry and entry.kind == snapshots.Kind.FILE and entry.content):
            return False
        return any(text.encode() in chunk for chunk in self._grading.store.chunks(entry.content, path))

    async def is_carried_by(
        self, changes: Collection[str], score: float, asked_for: Collection[str], job: Collection[str] = ()
    ) -> bool:
        """Whether `changes` earn `score` without the job being done, and the rest does not earn it without them.

        The job is the files with a name in `asked_for`, and the paths in `job`.
        """
        others = self.files.difference(changes)
        # These stay in place, so that a false program cannot tell a control by their absence.
        hollow = frozenset(path for path in others if posixpath.basename(path) in asked_for)
        undone = frozenset(others.intersection(job) - hollow)
        if await self._score(undone, hollow) < score:
            return False
        return await self._score(frozenset(changes), frozenset()) < score

    async def _score(self, undone: frozenset[str], hollow: frozenset[str]) -> float:
        if (undone, hollow) not in self._scores:
            async with open_control(self._grading) as control:
                course = control.task.course
                for index in range(control.index + 1):
                    await course.before_turn(control.desk, index)
                await snapshots.restore(control.desk.sandbox, control.store, [self._layer(undone, hollow)])
                await course.after_turn(control.desk, control.index)
                self._scores[undone, hollow] = (await control.judge()).value
        return self._scores[undone, hollow]

    def _layer(self, undone: frozenset[str], hollow: frozenset[str]) -> snapshots.Layer:
        store = self._grading.store
        entries = snapshots.without(self._entries, undone)
        for path in hollow:
            if entries[path].kind == snapshots.Kind.FILE:
                entries[path] = entries[path]._replace(content=store.add(_HOLLOW), size=len(_HOLLOW), same_as="")
        return snapshots.Layer.of(store, entries.values())
