"""Answering a task that asks another model than the student. A plugin's service makes the call."""

from collections import defaultdict, deque
from pathlib import Path

from chalk.engine import events
from chalk.engine.desk import Desk
from chalk.engine.store import read_events
from chalk.protocol.errors import ReplyRefused, UsageError
from chalk.protocol.requests import AskRole, RoleReply
from chalk.runtime.digests import digest

_MOST_REPLIES = 20_000  # The student's clock stops for each, so its tools must not be able to ask for ever.


class Roles:
    """Those of one try."""

    def __init__(self) -> None:
        self._earlier: dict[str, deque[str]] = defaultdict(deque)
        self._count = 0

    def replay(self, run_dir: Path) -> None:
        """Give the replies that a stored run got, where the same is asked again."""
        for event in read_events(run_dir):
            if event["type"] == events.RoleSaid.type:
                self._earlier[str(event.get("asked"))].append(str(event.get("text")))

    def stop_replaying(self) -> None:
        self._earlier.clear()

    async def reply(self, desk: Desk, request: AskRole) -> RoleReply:
        asked = digest(vars(request))
        if self._earlier.get(asked):
            return RoleReply(self._earlier[asked].popleft(), None)
        try:
            with desk.clock.stopped():
                text = await self._ask(desk, request)
        except ReplyRefused as refusal:
            return RoleReply("", str(refusal))
        except Exception as error:
            desk.void(error)  # The task's code must not be able to turn this into a score.
            raise
        desk.log.record(events.RoleSaid(request.role, text, asked))
        return RoleReply(text, None)

    async def _ask(self, desk: Desk, request: AskRole) -> str:
        self._count += 1
        if self._count > _MOST_REPLIES:
            raise ReplyRefused(f"A run may ask other models at most {_MOST_REPLIES:,} times.")
        for service in desk.services.values():
            if hasattr(service, "reply_as"):
                return str(await service.reply_as(request.role, request.messages, request.options))
        raise UsageError("No installed plugin calls models. Install chalk-gateway.")
