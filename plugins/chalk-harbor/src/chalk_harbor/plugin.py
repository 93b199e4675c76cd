"""Registers the task loader."""

from chalk.plugin import Entry, Setting, hookimpl


@hookimpl
def chalk_task_loaders() -> list[Entry]:
    return [Entry("harbor", "chalk_harbor.loader:load", "A Harbor or Terminal-Bench task, or a folder of them.")]


@hookimpl
def chalk_settings() -> list[Setting]:
    return [Setting("harbor_offline", bool, False, 'Like `network = "none"`, for imported tasks alone.')]
