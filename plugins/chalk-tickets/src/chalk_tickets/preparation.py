"""Getting a sandbox ready: its dependencies, and the proof that it can run the rubric."""

import contextlib
from collections.abc import AsyncIterator

from chalk.sdk import Agent, Fault, Runner, ticket_spec
from chalk_git.stores import files_of
from chalk_tickets import diagnosis
from chalk_tickets.dependencies import Cache
from chalk_tickets.evidence import Stage
from chalk_tickets.room import Check, Room
from chalk_tickets.spec import Spec
from chalk_tickets.ticket import History, Ticket


class Preparation:
    def __init__(self, runner: Runner, ticket: Ticket, history: History) -> None:
        self._runner, self._ticket, self._history, self._settings = runner, ticket, history, runner.settings
        self._cache: Cache | None = None

    @property
    def installed(self) -> list[str]:
        """The folders that setup made in the working copy."""
        return self._cache.folders if self._cache else []

    @contextlib.asynccontextmanager
    async def open(self, tip: str, stage: Stage, agent: Agent | None) -> AsyncIterator[Room]:
        """A fresh sandbox at `tip`, with the dependencies of the last commit that a person made."""
        runner, ticket, by_person = self._runner, self._ticket, self._history.by_person
        if self._settings.setup_cmd and not self._cache:
            backend = await runner.choose_backend(ticket_spec(ticket.name, self._settings))
            # Setup may run code that a student wrote earlier, and that must reach no other commit's sandbox.
            scope = str(ticket.repository.common) if self._history.is_pristine else by_person
            self._cache = Cache(self._settings, backend, files_of(ticket.repository.git, by_person), scope)
        cache = self._cache
        if cache and not cache.exists() and by_person != tip:
            async with Room.open(runner, ticket, by_person, stage, None, cache) as room:
                await room.fill(cache)
        is_cached = cache and cache.exists()
        async with Room.open(runner, ticket, tip, stage, agent, cache) as room:
            if cache:
                await (room.restore(cache) if is_cached else room.fill(cache))
            yield room

    async def grade(self, room: Room) -> Check:
        if room.needs_setup(room.transport.files):
            if not (check := await room.set_up_again()).ok:
                return check
            room.mark_installed(room.transport.files)
            await room.transport.reset(room.sandbox)
        return await room.check(self._settings.test_cmd)

    async def try_rubric(self, room: Room, spec: Spec) -> Check:
        """Stop, before any spend, if the environment cannot run the rubric. Red tests are no reason to."""
        check = await self.grade(room)
        if check.timed_out:
            raise Fault(f"Nothing was spent, as the rubric is too slow. Raise `test_timeout_s`.\n{check.summary}")
        packages = room.transport.base == self._history.by_person  # else a missing one may be the student's to declare
        files = room.transport.files
        if lacks := not check.ok and diagnosis.missing(check.status, check.output, spec, files, packages=packages):
            if self._cache:
                self._cache.forget()  # the image may have changed under it
            first, *lines = check.summary.split("\n")
            telling = "\n".join([first, *([line for line in lines if lacks in line] or lines)[-5:]])
            raise Fault(
                f"The sandbox cannot run the rubric, as it lacks {lacks}. Nothing was spent. Install that in "
                f"`setup_cmd` or the image; or, if this ticket is to add it, name it in the spec.\n{telling}"
            )
        await room.ignore_leftovers()
        await room.transport.reset(room.sandbox)
        room.stage.passed, room.stage.details = True, check.summary
        self._ticket.say(
            f"The sandbox is ready on {room.desk.run.backend}. The rubric is {'green' if check.ok else 'red'}."
        )
        return check
