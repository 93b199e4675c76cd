"""What Chalk remembers about a repository's tickets, in SQLite. Which boxes are ticked is git's to remember."""

import dataclasses
import json
import re
import sqlite3
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chalk.sdk import ChalkError, UsageError

FORMAT = 2
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS tickets (name TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS stages (ticket TEXT, kind TEXT, dir TEXT, passed INTEGER, cost_usd REAL, time REAL);
CREATE VIRTUAL TABLE IF NOT EXISTS lessons USING fts5 (text, note, topic, ticket UNINDEXED, tokenize = porter);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_MAX_LESSONS = 5
_MAX_WORDS = 400
_COMMON = re.compile(
    "add|all|and|any|are|but|can|chalk|checkpoint|does|file|for|from|has|have|into|its|make|must|new|not|one|should|"
    "tests?|that|the|then|this|ticket|use|was|when|will|with|you|create|implement|write"
)


@dataclass
class Record:
    name: str
    base_branch: str = ""
    project: str = ""
    """The folder with its `chalk.toml`, from the top of the repository."""
    outcome: str = "new"
    """`closed`, or how its last run ended: `done`, `detained` or `error`. A run that was killed leaves `running`."""
    reason: str = ""
    flags: dict[str, Any] = field(default_factory=dict)
    """The agent and backend flags of its last run."""
    settings_id: str = ""
    """A fingerprint of the `chalk.toml` that its last run read."""
    reserved: list[str] = field(default_factory=list)
    """The folders that setup and Chalk wrote in its last run."""
    notes: str = ""
    failure: str = ""
    detention: str = ""
    """The branch with its last detained work."""
    cause: str = ""
    detained_from: str = ""
    detained_work: str = ""
    turn_finished: bool = True
    """Whether the student finished the turn that the detained work came from."""
    fixed_at: str = ""
    """A commit with a person's fix to work that the student had finished. It may complete the open checkpoint."""
    red_at_start: str = ""
    """The rubric's summary from before any work, if it was red."""
    old_failures: list[str] = field(default_factory=list)
    """The tests that failed then."""
    flaky: list[str] = field(default_factory=list)
    """The tests, or else the commands, that failed and then passed on one commit."""
    accounts: dict[str, str] = field(default_factory=dict)
    """What the student said of each loop that passed, by the loop's subject."""
    verified: str = ""
    """The commit on which `rubric` passed in a fresh sandbox."""
    rubric: str = ""
    review: str = ""
    """`approved`, `no verdict` or `off`; or of its findings, `open`, `fixed`, `withdrawn` or `dismissed`."""
    reviewed: str = ""
    """The commit that `review` speaks of."""
    findings: list[str] = field(default_factory=list)
    findings_note: str = ""
    """What a person said in office hours while the findings were open."""
    reworded: list[str] = field(default_factory=list)
    """The subjects that `commit_template` made."""
    pushed: str = ""
    """The commit that `submit` last pushed."""


@dataclass(frozen=True)
class Lesson:
    id: int
    text: str
    note: str
    """The person's own words."""
    ticket: str


def _storable(value: object) -> object:
    """SQLite refuses the lone surrogates by which Python holds bytes that are not UTF-8."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    return value


class Ledger:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._path = folder / "ledger.sqlite3"
        try:
            self._db = sqlite3.connect(self._path, timeout=30, isolation_level=None)
            ((found,),) = self._db.execute("PRAGMA user_version")
            if found > FORMAT:
                raise UsageError(f"{self._path} was written by a newer Chalk. Upgrade Chalk to read it.")
            # The journal makes a write whole even under `kill -9`, and no loop should wait for the disk.
            self._db.execute("PRAGMA synchronous = OFF")
            if found != FORMAT:
                self._db.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise self._unusable(error) from None

    def _unusable(self, error: sqlite3.Error) -> ChalkError:
        return ChalkError(f"{self._path} cannot be used: {error}. Move it away to start again with no lessons.")

    def _run(self, sql: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(sql, [_storable(value) for value in values]).fetchall()
        except sqlite3.Error as error:
            raise self._unusable(error) from None

    def has(self, name: str) -> bool:
        return bool(self._run("SELECT 1 FROM tickets WHERE name = ?", name))

    def record(self, name: str) -> Record:
        rows = self._run("SELECT record FROM tickets WHERE name = ?", name)
        if not rows:
            return Record(name)
        return Record(**json.loads(rows[0][0]))

    def save(self, record: Record) -> None:
        self._run("REPLACE INTO tickets VALUES (?, ?)", record.name, json.dumps(dataclasses.asdict(record)))

    def add_stage(self, ticket: str, kind: str, folder: Path, passed: bool, cost_usd: float) -> None:
        row = (ticket, kind, str(folder), passed, cost_usd, time.time())
        self._run("INSERT INTO stages VALUES (?, ?, ?, ?, ?, ?)", *row)

    def totals(self, ticket: str) -> tuple[int, float]:
        """The loops and dollars of all of a ticket's runs."""
        loops, cost = self._run("SELECT total(kind = 'loop'), total(cost_usd) FROM stages WHERE ticket = ?", ticket)[0]
        return int(loops), cost

    def add_lesson(self, note: str, ticket: str = "", topic: str = "") -> int:
        """A lesson starts as the person's note. `topic` holds more words by which it is found."""
        self._run("INSERT INTO lessons VALUES (?, ?, ?, ?)", note, note, topic, ticket)
        return int(self._run("SELECT last_insert_rowid()")[0][0])

    def rewrite_lesson(self, id: int, text: str, note: str) -> None:
        self._run("UPDATE lessons SET text = ?, note = ? WHERE rowid = ?", text, note, id)

    def remove_lesson(self, id: int) -> None:
        self._run("DELETE FROM lessons WHERE rowid = ?", id)

    def lessons(self) -> list[Lesson]:
        return self._select("ORDER BY rowid")

    def lessons_for(self, ticket: str, about: str) -> list[Lesson]:
        """The ticket's own lessons, and the few others that share the most telling words with `about`."""
        words = dict.fromkeys(re.findall(r"[^\W_]{3,40}", about.lower()))
        telling = [word for word in words if not _COMMON.fullmatch(word)]
        query = " OR ".join(f'"{word}"' for word in telling[:_MAX_WORDS]) or '""'
        others = "WHERE lessons MATCH ? AND ticket != ? ORDER BY rank LIMIT ?"
        return self._select("WHERE ticket = ?", ticket) + self._select(others, query, ticket, _MAX_LESSONS)

    def _select(self, clauses: str, *values: object) -> list[Lesson]:
        return [Lesson(*row) for row in self._run(f"SELECT rowid, text, note, ticket FROM lessons {clauses}", *values)]
