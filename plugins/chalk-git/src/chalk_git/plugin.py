from chalk.plugin import Entry, hookimpl


@hookimpl
def chalk_git_transports() -> list[Entry]:
    return [
        Entry(
            "isolated",
            "chalk_git.isolated:Isolated",
            "For tasks: a commit and its ancestors, and nothing else.",
            order=0,
        ),
        Entry("shared", "chalk_git.shared:Shared", "For tickets: a clone that borrows the host's objects."),
    ]
