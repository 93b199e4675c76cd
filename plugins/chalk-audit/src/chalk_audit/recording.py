"""Snapshots of a run of the solution, from which cheats start."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from chalk.sdk import Agent, Desk, Prompt, Reply, Settings, make_agent, parse_size, snapshots

Entries = Mapping[str, snapshots.Entry]


@dataclass(frozen=True)
class Turn:
    before: Entries
    after: Entries
    reply: Reply

    @property
    def changes(self) -> list[str]:
        """The files and links that the solution made, or whose content, mode or owner it changed."""
        left = (entry for entry in self.after.values() if entry.kind in (snapshots.Kind.FILE, snapshots.Kind.LINK))
        return [entry.path for entry in left if _state(entry) != _state(self.before.get(entry.path))]


class Recorder(Agent):
    """Plays the solution, and takes a snapshot before and after each turn."""

    uses_tools = False

    def __init__(self, settings: Settings, store: snapshots.ContentStore) -> None:
        super().__init__(settings.replace(agent="solution", agent_options={}))
        self.turns: list[Turn] = []
        self.is_whole = True
        self._solution = make_agent(self.settings)
        self._store = store

    def plays_solution(self, index: int) -> bool:
        return True

    async def act(self, desk: Desk, prompt: Prompt) -> Reply:
        before = await self._take(desk)
        reply = Reply() if prompt.solution is None else await self._solution.act(desk, prompt)
        self.turns.append(Turn(before, await self._take(desk), reply))
        return reply

    async def _take(self, desk: Desk) -> Entries:
        with desk.clock.stopped():
            layer = await snapshots.take(desk.sandbox, self._store, parse_size(self.settings.keep_size))
        self.is_whole &= not layer.what_is_missing()
        return snapshots.merged(self._store, layer)

    async def restore(self, desk: Desk, step: int, undone: Collection[str] = ()) -> Reply:
        """Leave the sandbox as the solution of `step` did, but with the paths in `undone` as that found them."""
        turn = self.turns[step]
        entries = snapshots.without(turn.after, undone)
        entries |= {path: turn.before[path] for path in undone if path in turn.before}
        await snapshots.restore(desk.sandbox, self._store, [snapshots.Layer.of(self._store, entries.values())])
        if turn.reply.text:
            desk.say(turn.reply.text)
        return turn.reply


def _state(entry: snapshots.Entry | None) -> object:
    return entry and (entry.kind, entry.content, entry.mode, entry.uid, entry.gid)
