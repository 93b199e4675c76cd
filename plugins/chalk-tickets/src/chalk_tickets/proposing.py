"""Proposing a project's settings, and trying them."""

import codecs
import json
from pathlib import Path

from chalk import cli
from chalk.sdk import ChalkError, Settings, describe, trust
from chalk_git.contents import find_contents
from chalk_tickets.forge import Forge
from chalk_tickets.gates import write_gate
from chalk_tickets.installation import SetupFailed
from chalk_tickets.rubric import SomethingMissing
from chalk_tickets.stacks import MANIFESTS, Stack, combined, detect
from chalk_tickets.stacks.registries import may_be_a_registry, private_addresses
from chalk_tickets.tampering import refuse_students_settings
from chalk_tickets.ticket import SETTINGS, Tickets, settings_in
from chalk_tickets.trial import StandIn, try_out

_NEED_CONSENT = {
    "allow": "`allow` lets the agent reach the hosts that it lists.",
    "ticket_tools": "`ticket_tools` lets the agent run this machine's toolchains.",
}


def propose(ci: Forge | None, *, check: bool, backend: str | None, image: str | None) -> None:
    tickets = Tickets()
    repository = tickets.repository
    head = repository.git.resolve("HEAD")
    if head:
        find_contents(repository, head)  # what no sandbox can be given is refused before anything is written
    folder = _project_folder(repository.root)
    proposal = _Proposal(tickets, folder)
    stacks = detect(folder, repository.root)
    stack = combined(stacks)
    if stacks:
        cli.echo(f"Found {stack.name}.")
    else:
        cli.echo("Found no stack that Chalk knows.")
    if check:
        for host in stack.hosts:
            proposal.addresses += private_addresses(host, _usual_port(stack, host))
    proposal.write(stack)
    if ci:
        write_gate(repository.root, proposal.project, ci, stack.ci_image)
    if not (stack.test_cmd or "test_cmd" in proposal.present):
        cli.echo(f'Set the rubric in {proposal.name}, as in: test_cmd = "./run-tests.sh"')
        cli.echo("For one package of a monorepo, run this in the package's folder.")
    elif check:
        cli.echo(proposal.try_in_turn(stack, backend=backend, image=image))
    untrusted = _awaiting_consent(folder)
    if untrusted:
        cli.echo(" ".join(_NEED_CONSENT[key] for key in untrusted))
        cli.echo("Tickets do not run until you consent with `chalk trust`, or remove that from the file.")
    cli.echo(f"Next: read {proposal.name} and commit it, then `chalk ticket new TICKET`.")


def _usual_port(stack: Stack, host: str) -> int:
    is_plain_http = any(f"http://{host}" in text for text in (stack.setup_cmd, *stack.env.values()))
    return 80 if is_plain_http else 443


def _awaiting_consent(folder: Path) -> list[str]:
    """The keys of the kind that `init` proposes, which the folder's file sets and the user has not yet trusted."""
    values = settings_in(folder / SETTINGS)
    return [key for key in _NEED_CONSENT if values.get(key) and not trust.is_trusted(folder, key, values[key])]


def _project_folder(root: Path) -> Path:
    """The nearest folder with a manifest, from the current one up."""
    here = Path.cwd().resolve()
    for folder in (here, *here.parents):
        has_manifest = any((folder / name).exists() for name in MANIFESTS)
        if root in folder.parents and (has_manifest or "test_cmd" in settings_in(folder / SETTINGS)):
            return folder
    return root


class _Proposal:
    """The lines that `init` adds to one `chalk.toml`."""

    def __init__(self, tickets: Tickets, folder: Path) -> None:
        self._tickets = tickets
        self._file = folder / SETTINGS
        self._original = b""
        if self._file.exists():
            self._original = self._file.read_bytes().removeprefix(codecs.BOM_UTF8)
        self.present = set(settings_in(self._file))
        self._in_force = self.present.difference(_awaiting_consent(folder))
        self.name = self._file.relative_to(tickets.repository.root).as_posix()
        self.project = self.name.rpartition("/")[0]
        self.addresses: list[str] = []
        """Those of the user's own registries that are not public."""
        self._reached: set[str] = set()
        """The registries that setup was seen to use. A package manager's default is named in no file."""
        self._written: dict[str, object] = {}

    def values(self, stack: Stack) -> dict[str, object]:
        proposed = {
            "setup_cmd": stack.setup_cmd,
            "test_cmd": stack.test_cmd,
            "allow": [*sorted({*stack.hosts, *stack.named_hosts, *self._reached}), *dict.fromkeys(self.addresses)],
            "ticket_tools": stack.tools,
            "ticket_env": stack.env,
        }
        return {key: value for key, value in proposed.items() if value and key not in self.present}

    def write(self, stack: Stack) -> None:
        values = self.values(stack)
        if values == self._written:
            return
        self._written = values
        lines = "".join(f"{key} = {_toml(value)}\n" for key, value in values.items())
        if lines:
            # At the top, where no table that is already there can take them in.
            self._file.write_bytes(lines.encode() + self._original)
            cli.echo(f"Wrote to {self.name}:\n\n{lines}")

    def try_in_turn(self, stack: Stack, **flags: str | None) -> str:
        """Try `stack` and then its fallbacks, keep the first that is green, and say how it went."""
        candidates = [stack]
        if self.present.isdisjoint({"setup_cmd", "test_cmd"}):  # The user's own commands have no fallbacks.
            candidates += stack.fallbacks
        red: list[Stack] = []
        errors: list[str] = []
        failed_setups = []
        for candidate in candidates:
            if (candidate.setup_cmd, candidate.env) in failed_setups:
                continue
            if candidate is stack:
                cli.echo("Trying it in a sandbox.")
            else:
                cli.echo(f"Trying {candidate.name}.")
            try:
                is_green = self._try(candidate, flags)
            except (SetupFailed, SomethingMissing) as error:
                errors.append(describe(error))
                if isinstance(error, SetupFailed):
                    failed_setups.append((candidate.setup_cmd, candidate.env))
                continue
            except ChalkError as error:
                errors.append(describe(error))
                break
            if is_green:
                self.write(candidate)
                return "It works: the rubric is green."
            red.append(candidate)
        if red:
            self.write(red[0])
            return "The rubric runs, and is red. See why with `chalk ticket check` before you leave an agent on it."
        return f"It does not work yet. {errors[0]}\nPut that right, and run `chalk ticket init` to try it again."

    def _try(self, stack: Stack, flags: dict[str, str | None]) -> bool:
        """No agent runs, and the proposed hosts are public or the user's own choice, so this needs no consent."""
        refuse_students_settings(self._tickets)
        settings = Settings.load_harmless(self._file.parent, **flags)
        proposed = self.values(stack)
        # A value that awaits consent, as after an earlier `init`, is left out. The proposal takes its place.
        if stack.tools and "ticket_tools" not in self._in_force:
            proposed["ticket_tools"] = stack.tools
        if "allow" not in self._in_force:
            proposed["allow"] = [*settings.allow, *stack.hosts, *stack.named_hosts, *self.addresses]
        stand_in = StandIn(self._tickets, self.project, self._tickets.checked_out())
        head = self._tickets.repository.git.resolve("HEAD")
        check = cli.run_until_signal(try_out(settings.replace(**proposed), stand_in, head))
        self._reached |= set(filter(may_be_a_registry, stand_in.hosts_reached))
        return check.ok


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{name} = {_toml(each)}" for name, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
