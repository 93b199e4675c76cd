"""Registers `chalk shell`, `chalk diff` and `chalk files`."""

from chalk.plugin import Entry, hookimpl


@hookimpl
def chalk_commands() -> list[Entry]:
    return [
        Entry("shell", "chalk_work.shell:shell", "Open a shell in a task's sandbox, or on a run's work.", 33, True),
    ]
