"""Registers `chalk shell`, `chalk diff` and `chalk files`. Other plugins use `chalk_work.sdk`."""

from chalk.plugin import Entry, hookimpl


@hookimpl
def chalk_commands() -> list[Entry]:
    return [
        Entry("diff", "chalk_work.diff:diff", "Print what a run's student changed, as a patch.", 32),
        Entry("files", "chalk_work.files:files", "Write the files that a run's student changed.", 32),
        Entry("shell", "chalk_work.shell:shell", "Open a shell in a task's sandbox, or on a run's work.", 33, True),
    ]
