"""Writing the CI job that runs the base branch's rubric."""

import re
import shlex
from pathlib import Path

from chalk import cli
from chalk.sdk import UsageError
from chalk_tickets.forge import Forge

_FORMS = Path(__file__).parent


def write_gate(root: Path, project: str, forge: Forge, image: str) -> None:
    """Each project of a monorepo gets a job of its own."""
    job = re.sub(r"[^A-Za-z0-9]+", "-", f"chalk-gate {project}").strip("-")
    own = root / ".gitlab-ci.yml"
    if forge == Forge.GITHUB:
        path = root / f".github/workflows/{job}.yml"
    elif own.exists() and f"{job}:".encode() not in own.read_bytes():
        path = root / f".gitlab/{job}.yml"
    else:
        path = own
    text = _text(project, forge, image).replace("chalk-gate:", f"{job}:")
    if path.exists() and path.read_text(encoding="utf-8", errors="replace") != text:
        raise UsageError(f"{path} has a gate of your own. Remove it to have it written again.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    cli.echo(f"Wrote {path.relative_to(root)}. Add your toolchain to it, if the runner lacks that.")
    if forge == Forge.GITLAB and path != own:
        cli.echo(f"Include it from .gitlab-ci.yml with: include: [{{local: {path.relative_to(root)}}}]")


def _text(project: str, forge: Forge, image: str) -> str:
    form = (_FORMS / f"{forge}.yml").read_text(encoding="utf-8").replace("@IMAGE@", image)
    script = (_FORMS / "gate.sh").read_text(encoding="utf-8").splitlines(keepends=True)
    if project:
        script.insert(0, f"cd ./{shlex.quote(project)}\n")
    before, _, after = form.partition("@GATE@\n")
    indent = before.rpartition("\n")[2]
    return before + indent.join(script) + after
