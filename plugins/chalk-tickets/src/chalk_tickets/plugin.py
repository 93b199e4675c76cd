from chalk.plugin import Entry, Setting, hookimpl


@hookimpl
def chalk_commands() -> list[Entry]:
    return [
        Entry(
            "ticket",
            "chalk_tickets.commands:ticket",
            "Leave an agent on this repository.",
            40,
            starts_sandboxes=("run", "check", "shell"),
        ),
        Entry("office-hours", "chalk_tickets.commands.run:office_hours", "Record your fix, and resume a ticket.", 41),
        Entry("lessons", "chalk_tickets.commands.lessons:lessons", "List, edit and remove lessons.", 42),
    ]


@hookimpl
def chalk_settings() -> list[Setting]:
    return [
        Setting("setup_cmd", str | None, None, "Installs a ticket's dependencies, with `bash -c`."),
        Setting("test_cmd", str | None, None, "The rubric: a ticket's test command, run with `bash -c`."),
        Setting("ticket_env", dict[str, str], {}, "Variables for everything in a ticket's sandbox."),
        Setting(
            "ticket_tools",
            list[str],
            [],
            "Which of this machine's `uv`, `go`, `cargo` and `node` a ticket's sandbox gets, read-only.",
            needs_trust=True,
        ),
        Setting("services", dict[str, dict[str, object]], {}, "A ticket's services: the fields of each, by its name."),
        Setting("commit_template", str | None, None, "The message that `submit` gives a ticket's commits."),
        Setting("sign_off", bool, False, "Have `submit` add your `Signed-off-by` to a ticket's commits."),
        Setting("max_loops", int, 30, "Loops that one run of a ticket may take.", minimum=1),
        Setting("max_failures", int, 3, "Failed loops in a row that end in detention.", minimum=1),
        Setting("review", bool, True, "Review a ticket's work before its last check."),
        Setting("protected", list[str], [], "More patterns of files that a ticket may not change."),
        Setting("loop_timeout_s", float, 3600, "The agent's time in one loop.", minimum=0.1),
        Setting("test_timeout_s", float, 1800, "The time for one run of the rubric, or of setup.", minimum=0.1),
    ]
