"""`chalk init`."""

import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer

from chalk.cli.terminal import echo
from chalk.protocol.errors import UsageError


def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write it.")] = Path()) -> None:
    """Write a working environment of a few files. No existing file is changed."""
    template = Path(__file__).parents[1] / "examples/starter"
    names = sorted(p.relative_to(template) for p in template.rglob("*") if p.is_file() and p.suffix != ".pyc")
    if (folder / "src/environment").exists():
        raise UsageError(f"{folder / 'src/environment'} already exists. Name another folder.")
    for name in names:
        # Stored without their real names, which packaging tools would act on.
        target = folder / str(name).replace("dot-", ".").removesuffix(".in")
        if target.exists():
            echo(f"kept   {target}")
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(template / name, target)
        echo(f"wrote  {target}")
    commands = ["chalk check", "chalk run"]
    if folder != Path():
        commands.insert(0, f"cd {shlex.quote(str(folder))}")
    echo(f"\nNext: {' && '.join(commands)}")
