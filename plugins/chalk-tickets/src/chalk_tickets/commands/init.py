"""`chalk ticket init`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from chalk import cli
from chalk.sdk import UsageError, read_toml
from chalk_git.repository import Repository
from chalk_tickets.submitting.forges import Forge

_GATES = Path(__file__).parents[1] / "gates"


def init(
    ci: Annotated[Forge | None, typer.Option(help="Also write a CI gate that runs the base branch's rubric.")] = None,
) -> None:
    """Propose setup_cmd, test_cmd and allow in chalk.toml. Whatever the file already sets stays."""
    from chalk_tickets.stacks import combined, detect

    root = Repository(Path.cwd()).root
    stacks, file = detect(root), root / "chalk.toml"
    stack = combined(stacks)
    proposed = {
        "setup_cmd": stack.setup_cmd,
        "test_cmd": stack.test_cmd,
        "allow": sorted({*stack.hosts, *stack.named_hosts}),
        "ticket_env": stack.env,
    }
    present = {key.lower().replace("-", "_") for key in read_toml(file)}
    lines = "".join(f"{key} = {_toml(value)}\n" for key, value in proposed.items() if value and key not in present)
    cli.echo(f"Found {', '.join(stack.name for stack in stacks)}." if stacks else "Found no stack that Chalk knows.")
    if lines:
        # At the top, where no table that is already there can take them in.
        file.write_bytes(lines.encode() + (file.read_bytes().removeprefix(b"\xef\xbb\xbf") if file.exists() else b""))
        cli.echo(f"Wrote to chalk.toml:\n\n{lines}")
    if ci:
        _write_gate(root, ci, stacks[0].ci_image if stacks else "python:3")
    if not (stacks or "test_cmd" in present):
        cli.echo('Set the rubric in chalk.toml, as in: test_cmd = "./run-tests.sh"')
    if proposed["allow"] and "allow" not in present:
        cli.echo("`allow` lets the agent reach your package registry. Consent with `chalk trust`, or remove it.")
    cli.echo("Next: check chalk.toml and commit it, then `chalk ticket new TICKET`.")


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{name} = {_toml(each)}" for name, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def _write_gate(root: Path, forge: Forge, image: str) -> None:
    own, beside = root / ".gitlab-ci.yml", root / ".gitlab/chalk-gate.yml"
    if forge == Forge.GITHUB:
        path = root / ".github/workflows/chalk-gate.yml"
    else:
        path = beside if own.exists() and b"chalk-gate:" not in own.read_bytes() else own
    form = (_GATES / f"{forge}.yml").read_text(encoding="utf-8").replace("@IMAGE@", image)
    before, _, after = form.partition("@GATE@\n")
    indent = before.rpartition("\n")[2]
    text = before + indent.join((_GATES / "gate.sh").read_text(encoding="utf-8").splitlines(keepends=True)) + after
    if path.exists() and path.read_text(encoding="utf-8", errors="replace") != text:
        raise UsageError(f"{path} has a gate of your own. Remove it to have it written again.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    cli.echo(f"Wrote {path.relative_to(root)}. Add your toolchain to it, if the runner lacks that.")
    if path == beside:
        cli.echo("Include it from .gitlab-ci.yml with: include: [{local: .gitlab/chalk-gate.yml}]")
