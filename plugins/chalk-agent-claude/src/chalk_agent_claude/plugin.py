"""Registers the agent."""

from chalk.plugin import Entry, hookimpl


@hookimpl
def chalk_agent_adapters() -> list[Entry]:
    return [
        Entry("claude", "chalk_agent_claude.agent:Claude", "The Claude Code CLI, with its own shell and file tools.")
    ]
