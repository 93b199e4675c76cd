"""Registers `chalk view`."""

from chalk.plugin import Entry, hookimpl


@hookimpl
def chalk_commands() -> list[Entry]:
    return [Entry("view", "chalk_view.command:view", "Read results and transcripts in the browser.", 30)]
