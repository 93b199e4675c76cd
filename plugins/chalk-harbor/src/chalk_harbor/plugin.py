"""Registers the task loader and `chalk export`."""

from chalk.plugin import Entry, Setting, hookimpl


@hookimpl
def chalk_task_loaders() -> list[Entry]:
    return [Entry("harbor", "chalk_harbor.loader:load", "A Harbor or Terminal-Bench task, or a folder of them.")]


@hookimpl
def chalk_commands() -> list[Entry]:
    return [
        Entry(
            "export", "chalk_harbor.export.command:export", "Write runs as ATIF, chat messages or token sequences.", 31
        )
    ]


@hookimpl
def chalk_settings() -> list[Setting]:
    return [Setting("harbor_offline", bool, False, 'Like `network = "none"`, for imported tasks alone.')]
