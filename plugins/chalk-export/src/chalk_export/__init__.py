"""Registers `chalk export`."""

from chalk.plugin import Entry, hookimpl


@hookimpl
def chalk_commands() -> list[Entry]:
    return [Entry("export", "chalk_export.command:export", "Write runs as ATIF, chat messages or token sequences.", 31)]
