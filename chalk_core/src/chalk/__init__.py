"""Chalk runs an AI agent in a throwaway sandbox and grades the work where it cannot reach."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

# `chalk.tools` comes from a distribution of its own.
__path__ = pkgutil.extend_path(__path__, __name__)

if TYPE_CHECKING:
    from chalk.author.attempt import Attempt
    from chalk.author.episode import Episode
    from chalk.author.roles import model
    from chalk.author.service import Service
    from chalk.author.store import ProtectedStore
    from chalk.author.task import Limits, Repo, Resources, Score, Step, Task
    from chalk.author.tool import ToolBase, ToolConfigWriter
    from chalk.builtin.listing import tasks
    from chalk.builtin.rollouts import open_run, rollout
    from chalk.jobs.forking import Snapshot
    from chalk.protocol.command import Completed
    from chalk.protocol.errors import ChalkError, EndStep, EnvironmentFault, ReplyRefused, SubmissionError

# Each name is imported on first use, so that no command or sandbox pays for the others.
_HOMES = {
    "author.attempt": ("Attempt",),
    "author.episode": ("Episode",),
    "author.roles": ("model",),
    "author.service": ("Service",),
    "author.store": ("ProtectedStore",),
    "author.task": ("Limits", "Repo", "Resources", "Score", "Step", "Task"),
    "author.tool": ("ToolBase", "ToolConfigWriter"),
    "builtin.listing": ("tasks",),
    "builtin.rollouts": ("open_run", "rollout"),
    "jobs.forking": ("Snapshot",),
    "protocol.command": ("Completed",),
    "protocol.errors": ("ChalkError", "EndStep", "EnvironmentFault", "ReplyRefused", "SubmissionError"),
}

__all__ = [
    "Attempt",
    "ChalkError",
    "Completed",
    "EndStep",
    "EnvironmentFault",
    "Episode",
    "Limits",
    "ProtectedStore",
    "ReplyRefused",
    "Repo",
    "Resources",
    "Score",
    "Service",
    "Snapshot",
    "Step",
    "SubmissionError",
    "Task",
    "ToolBase",
    "ToolConfigWriter",
    "model",
    "open_run",
    "rollout",
    "tasks",
]


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"chalk.{home}"), name)
    raise AttributeError(f"module 'chalk' has no attribute {name!r}")
