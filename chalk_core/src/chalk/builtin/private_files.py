"""What stays behind when a project's folder is copied, as into an image's build or to a cluster."""

import os
from pathlib import Path

from chalk import snapshots
from chalk.engine.store import BATCH, EVENTS

# Stored runs and git's history hold answers, and a venv may hold a copy of the tasks.
_PRIVATE_FOLDERS = ("runs", ".git", ".venv")
_EXAMPLES = (".example", ".sample", ".template")


def is_private(path: Path, project: Path) -> bool:
    """Whether this is the user's own, which no run needs. The tasks' code and data do not count."""
    if path.parent == project and (path.name in _PRIVATE_FOLDERS or is_dotenv(path.name)):
        return True
    return holds_batch(path) or holds_kept_work(path)


def is_dotenv(name: str) -> bool:
    """Whether people keep keys in a file of this name, such as `.env` or `.env.local`."""
    return name == ".env" or (name.startswith(".env.") and not name.endswith(_EXAMPLES))


def holds_batch(folder: Path) -> bool:
    return os.path.exists(folder / BATCH)


def holds_kept_work(folder: Path) -> bool:
    """Kept work has root's files in it. The runs of `open_run` have it, and no batch file to be known by."""
    return os.path.isdir(folder / snapshots.FOLDER) and any(folder.glob(f"*/{EVENTS}"))
