"""What the core offers through the same hooks as any plugin."""

import functools
from typing import Literal

from chalk.plugin import Entry, Setting, hookimpl

_condition = functools.partial(Setting, changes_scores=True)
_NETWORK = "`task` gives each task the public hosts that it asks for. `none` gives it none, whatever else is set."
_with_sandboxes = functools.partial(Entry, starts_sandboxes=True)


@hookimpl
def chalk_commands() -> list[Entry]:
    return [
        _with_sandboxes("demo", "chalk.cli.demo:demo", "Run the bundled example in a real sandbox.", 10),
        Entry("init", "chalk.cli.init:init", "Write a working environment.", 11),
        _with_sandboxes(
            "check", "chalk.cli.check:check", "List every tool and task; fail on any that breaks a rule.", 12
        ),
        _with_sandboxes("run", "chalk.cli.run:run", "Run tasks and print their scores.", 13),
        _with_sandboxes("regrade", "chalk.cli.regrade:regrade", "Grade kept work again, with today's judges.", 14),
        Entry("doctor", "chalk.cli.doctor:doctor", "Say what can run here, and how to fix the rest.", 90),
        Entry("plugins", "chalk.cli.plugins:plugins", "List the installed plugins and what they offer.", 91),
        Entry("trust", "chalk.cli.trust:trust", "Consent to the project's settings that open the sandbox.", 92),
        Entry("cleanup", "chalk.cli.cleanup:cleanup", "Remove what a crash left behind.", 93),
    ]


@hookimpl
def chalk_agent_adapters() -> list[Entry]:
    return [
        Entry("solution", "chalk.builtin.scripted:Solution", "Plays each step's own solution."),
        Entry("none", "chalk.builtin.scripted:Idle", "Does nothing."),
        Entry("script", "chalk.builtin.scripted:Script", "Plays the tool calls in a JSON file (-A file=F)."),
        Entry("command", "chalk.builtin.command:ShellCommand", "Any shell command as a CLI agent (-A run=CMD)."),
        Entry("external", "chalk.builtin.external:External", "Your own code, through chalk.open_run()."),
    ]


@hookimpl
def chalk_task_loaders() -> list[Entry]:
    return [Entry("environment", "chalk.builtin.project:load_environment", "A project with src/environment/.", 0)]


@hookimpl
def chalk_executors() -> list[Entry]:
    return [Entry("here", "chalk.builtin.executor:execute_here", "Runs on this machine.")]


@hookimpl
def chalk_settings() -> list[Setting]:
    return [
        Setting("backend", str | None, None, "The sandbox backend. By default, the first that can run the job."),
        _condition("agent", str | None, None, "The student. Tasks default to `solution`."),
        _condition("agent_options", dict[str, str | int | float], {}, "Options for that agent, as `-A` gives."),
        _condition("model", str | None, None, "The model that the agent uses."),
        _condition("image", str | None, None, "The image for any job that names none."),
        Setting("pull", bool, False, "Fetch an image that is not on this machine."),
        Setting("executor", str, "here", "Where a batch's runs happen."),
        Setting("git_transport", str | None, None, "What carries a task's `repo` in. By default, the first."),
        Setting("retries", int, 2, "Further tries of a run that met a transient fault.", minimum=0),
        Setting("keep", str | None, None, "Whose work to keep: all, failed or none. `chalk run` keeps all."),
        Setting("keep_size", str | int, "256m", "The most bytes of changed files that one snapshot of a run keeps."),
        Setting("cache_size", str | int, "20g", "What `chalk cleanup` cuts the cache down to."),
        _condition("seed", int | None, None, "The seed of every run. By default, each draws its own.", minimum=0),
        _condition("student_dependencies", list[str], [], "Python packages in the student's venv."),
        _condition("network", Literal["task", "none"] | None, None, _NETWORK, needs_trust=True),
        _condition("cpus", float, 4, "CPUs for a sandbox, at most the machine's.", minimum=0.01),
        _condition("memory_mb", int, 4096, "Memory for a sandbox, beside its RAM disk.", minimum=16),
        _condition("tmpfs_size", str | int, "4g", "The size of the working RAM disk: bytes, or with k, m or g."),
        _condition("processes", int, 1024, "Processes and threads that a sandbox may hold.", minimum=16),
        _condition("mounts", list[str], [], "`HOST_PATH:SANDBOX_PATH` pairs, mounted read-only.", needs_trust=True),
        _condition("pass_env", list[str], [], "Names of host variables that the student gets.", needs_trust=True),
    ]
