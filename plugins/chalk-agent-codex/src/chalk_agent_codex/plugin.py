"""Registers the agent."""

from chalk.plugin import Entry, hookimpl


@hookimpl
def chalk_agent_adapters() -> list[Entry]:
    return [Entry("codex", "chalk_agent_codex.agent:Codex", "The Codex CLI, with its own shell and file tools.")]
