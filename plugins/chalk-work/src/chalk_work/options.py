"""What `chalk diff` and `chalk files` both take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

RunFolder = Annotated[Path, Argument(metavar="RUN", help="Its folder, under runs/.")]
StepNumber = Annotated[
    int | None, Option("--step", min=1, metavar="N", help="The work up to the end of this step. Default: the last.")
]
ReadingBackend = Annotated[
    str | None, Option("--backend", metavar="NAME", help="Where an image's files are read. Default: the run's own.")
]
