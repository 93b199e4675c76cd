"""Registers the agent."""

from chalk.plugin import Entry, hookimpl


@hookimpl
def chalk_agent_adapters() -> list[Entry]:
    return [Entry("builtin", "chalk_agent_builtin.agent:Builtin", "A model loop on the host (--model PROVIDER/NAME).")]
