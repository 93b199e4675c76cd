"""Registers `chalk compare`, `chalk list` and `chalk scan`. Programs and other plugins use `chalk_analysis.sdk`."""

from chalk.plugin import Entry, hookimpl


@hookimpl
def chalk_commands() -> list[Entry]:
    return [
        Entry("compare", "chalk_analysis.commands.compare:compare", "Say whether batch B is better than A.", 34),
        Entry("list", "chalk_analysis.commands.list:list_tasks", "Print a batch's task ids, by how they went.", 35),
        Entry("scan", "chalk_analysis.commands.scan:scan", "Find the runs that look like cheating.", 36),
    ]
