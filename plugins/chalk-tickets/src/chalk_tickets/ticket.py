"""One ticket in one repository: its names, its spec and history in git, and its record."""

import contextlib
import difflib
import functools
import posixpath
import re
import time
from dataclasses import dataclass
from pathlib import Path

from chalk.cli import note
from chalk.sdk import UsageError, printable, read_toml
from chalk_git.git import GitError
from chalk_git.repository import Repository
from chalk_tickets.checks import listed
from chalk_tickets.ledger import Ledger
from chalk_tickets.spec import Spec

BRANCHES = "chalk/"
DETENTIONS = "detention/"
SETTINGS = "chalk.toml"
UNPASSED = "Work in detention, which has not passed"
TRAILER = "Chalk-Ticket"
_NAME = re.compile(r"(?!.*\.\.)[A-Za-z0-9][\w.-]{0,79}(?<!\.)(?<!\.lock)", re.ASCII)
_DETENTION_TIME = r"-\d{8}-\d{6}(?:-\d+)?"
_LOOK_BACK = 500  # commits, so that a long history costs nothing
_MAX_SUBJECT = 100
_MAX_FLAKY = 50


@dataclass(frozen=True)
class Commit:
    id: str
    parents: list[str]
    ticket: str
    """Whose student made it. Empty for a person's."""
    has_passed: bool


@dataclass(frozen=True)
class History:
    fork_point: str
    """What the ticket's work is compared with: the commit before the student's first, or the last one merged in."""
    by_person: str
    """The newest commit that a person made."""
    is_pristine: bool
    """Whether `by_person` has no student's work below it that is not yet merged."""


def settings_in(file: Path) -> dict[str, object]:
    """What one `chalk.toml` sets, unchecked. It is empty if there is no such file."""
    return {key.lower().replace("-", "_"): value for key, value in read_toml(file).items()}


class Tickets:
    """The tickets of the repository around the current folder."""

    def __init__(self) -> None:
        self.repository = Repository(Path.cwd())
        self.folder = self.repository.common / "chalk"
        self.ledger = Ledger(self.folder)
        self._logs: dict[str, list[Commit]] = {}

    @functools.cached_property
    def project(self) -> str:
        """The nearest folder above the current one whose `chalk.toml` has a rubric. Empty for the repository's top."""
        root = self.repository.root
        here = Path.cwd().resolve()
        for folder in (here, *here.parents):
            if root in folder.parents and "test_cmd" in settings_in(folder / SETTINGS):
                return folder.relative_to(root).as_posix()
        return ""

    def all(self) -> list["Ticket"]:
        names = self.repository.git("for-each-ref", "--format=%(refname:lstrip=3)", f"refs/heads/{BRANCHES}")
        return [Ticket(self, name) for name in names.split() if _NAME.fullmatch(name)]

    def log(self, tip: str, *others: str) -> list[Commit]:
        """The latest commits, children first."""
        if others or tip == "HEAD":
            return self._read_log(tip, *others)
        if tip not in self._logs:  # an id's history never changes
            self._logs[tip] = self._read_log(tip)
        return self._logs[tip]

    def _read_log(self, *tips: str) -> list[Commit]:
        form = f"--format=%H %P%x00%(trailers:key={TRAILER},valueonly,separator=%x20)%x00%s"
        text = self.repository.git(
            "log", "--no-show-signature", "--ignore-missing", f"-{_LOOK_BACK}", form, *tips, "--"
        )
        commits = []
        for line in filter(None, text.split("\n")):
            ids, names, subject = line.split("\0", 2)
            id, *parents = ids.split()
            name = next(filter(_NAME.fullmatch, names.split()), "")
            commits.append(Commit(id, parents, name, has_passed=bool(name) and UNPASSED not in subject))
        return commits

    def checked_out(self) -> "Ticket | None":
        """The ticket whose branch, or one of whose detention branches, is checked out here."""
        pattern = rf"{BRANCHES}(.+)|{DETENTIONS}(.+){_DETENTION_TIME}"
        found = re.fullmatch(pattern, self.repository.current_branch())
        if not found:
            return None
        return Ticket(self, found[1] or found[2])

    def named_or_checked_out(self, name: str | None) -> "Ticket | None":
        if name:
            return Ticket(self, name)
        return self.checked_out()

    def one(self, name: str | None, *outcomes: str) -> "Ticket":
        """The ticket named, or else the one checked out, or else the only one.

        `outcomes` narrow the last choice to the tickets with the first of these outcomes that any ticket has.
        """
        ticket = self.named_or_checked_out(name)
        if ticket:
            return ticket
        fitting = [each for each in self.all() if each.record.outcome != "closed"]
        if outcomes:
            groups = ([each for each in fitting if each.record.outcome == outcome] for outcome in outcomes)
            fitting = next(filter(None, groups), [])
        if not fitting:
            raise UsageError(f"No ticket is {' or '.join(outcomes) or 'here'}. See `chalk ticket status`.")
        if len(fitting) > 1:
            raise UsageError(f"Name the ticket: {', '.join(each.name for each in fitting)}.")
        return fitting[0]


class Ticket:
    def __init__(self, tickets: Tickets, name: str) -> None:
        name = name.removeprefix(BRANCHES)
        if not _NAME.fullmatch(name):
            raise UsageError(f"{name!r} cannot name a ticket. Use letters, digits and dashes, as in PROJ-12.")
        self.name = name
        self.tickets = tickets
        self.repository = tickets.repository
        self.ledger = tickets.ledger
        self.branch = BRANCHES + name
        self.spec_path = f"specs/{name}.md"
        self.log_file = tickets.folder / f"{name}.log"
        self.lock_file = tickets.folder / f"{name}.pid"
        self.stop_file = tickets.folder / f"{name}.stop"
        self.record = self.ledger.record(name)
        if not self.ledger.has(name):  # it was made with git alone
            self.record.project = tickets.project

    @property
    def project(self) -> str:
        return self.record.project

    @property
    def settings_path(self) -> str:
        return posixpath.join(self.project, SETTINGS)

    def tip(self) -> str:
        commit = self.repository.locate(self.branch)[0]
        if not commit:
            raise self.no_branch_error()
        return commit

    def no_branch_error(self) -> UsageError:
        names = {each.name.casefold(): each.name for each in self.tickets.all()}
        near = difflib.get_close_matches(self.name.casefold(), names, n=1, cutoff=0.8)
        problem = f"There is no branch {self.branch}."
        new = f"`chalk ticket new {self.name}`"
        if near:
            return UsageError(f"{problem} Did you mean {names[near[0]]}? If not, make it with {new}.")
        return UsageError(f"{problem} Make it with {new}.")

    def spec(self, commit: str) -> Spec:
        try:
            return Spec(self.repository.blob(f"{commit}:{self.spec_path}"), self.spec_path)
        except GitError:
            raise UsageError(f"{self.branch} has no {self.spec_path}. Commit the spec there.") from None

    def history(self, tip: str) -> History:
        students = {each.id: each for each in self.tickets.log(tip) if each.ticket and each.parents}
        by_person = tip
        while by_person in students:
            by_person = students[by_person].parents[0]
        own = [each for each in students.values() if each.ticket == self.name]
        below = next((each for each in students.values() if each.ticket != self.name), None)
        is_stacked = self.record.base_branch.startswith((BRANCHES, DETENTIONS)) or (below and not below.has_passed)
        if not own:
            return History(tip, by_person, is_pristine=not is_stacked)
        first = own[-1]
        is_pristine = by_person == first.parents[0] and not is_stacked
        return History(self._fork_point(first, tip), by_person, is_pristine)

    def _fork_point(self, first: Commit, tip: str) -> str:
        repository = self.repository
        merge = repository.git("rev-list", "-1", "--merges", "--first-parent", "--parents", f"{first.id}..{tip}", "--")
        merged = merge.rpartition(" ")[2]
        if merged and not repository.descends(merged, first.id):
            return merged
        return first.parents[0]

    def has_students_work(self, since: str, tip: str) -> bool:
        return bool(self.repository.git("rev-list", "-1", f"--grep=^{TRAILER}: ", f"{since}..{tip}", "--"))

    def detention_branches(self) -> dict[str, str]:
        """Each with its commit."""
        refs = self.repository.refs(f"refs/heads/{DETENTIONS}")
        branches = {ref.removeprefix("refs/heads/"): commit for ref, commit in refs.items()}
        pattern = re.compile(re.escape(DETENTIONS + self.name) + _DETENTION_TIME)
        return {branch: commit for branch, commit in branches.items() if pattern.fullmatch(branch)}

    def follow_rewrite(self, replaced: dict[str, str]) -> None:
        """Carry what is known of some commits over to new ones that have the same files."""
        known = {name: getattr(self.record, name) for name in ("verified", "reviewed", "fixed_at")}
        self.update(**{name: replaced.get(commit, commit) for name, commit in known.items()})

    def message(self, subject: str) -> str:
        """For a commit of the student's work. Its trailer is how Chalk tells such commits from a person's."""
        subject = " ".join(printable(subject).split())
        if len(subject) > _MAX_SUBJECT:
            subject = f"{subject[:_MAX_SUBJECT]}..."
        return f"{self.name}: {subject}\n\n{TRAILER}: {self.name}\n"

    def update(self, **changes: object) -> None:
        vars(self.record).update(changes)
        self.ledger.save(self.record)

    def add_stage(self, kind: str, folder: Path, passed: bool, cost_usd: float) -> None:
        self.ledger.add_stage(self.name, kind, folder, passed, cost_usd)

    def note_flaky(self, names: list[str]) -> None:
        self.update(flaky=list(dict.fromkeys([*self.record.flaky, *names]))[:_MAX_FLAKY])
        self.say(f"warning: The rubric is flaky. This failed, and then passed on the same commit: {listed(names)}")

    def say(self, text: str) -> None:
        """Tell the person, now and in `chalk ticket logs`."""
        self._tell(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}", f"{self.name}: {text}")

    def show(self, output: str) -> None:
        """The same for a command's output. Each line is marked, so that none can pass for Chalk's own."""
        lines = printable(output).splitlines() or [""]
        self._tell(
            for_the_log="\n".join(f"  | {line}" for line in lines),
            for_the_terminal="\n".join(f"{self.name} | {line}" for line in lines),
        )

    def _tell(self, for_the_log: str, for_the_terminal: str) -> None:
        with open(self.log_file, "a", encoding="utf-8") as log:
            log.write(printable(f"{for_the_log}\n"))
        with contextlib.suppress(OSError):  # a closed terminal must not cost the work
            note(for_the_terminal)
