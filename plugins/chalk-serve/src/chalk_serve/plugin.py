"""Registers the command."""

from chalk.plugin import Entry, hookimpl


@hookimpl
def chalk_commands() -> list[Entry]:
    return [Entry("serve", "chalk_serve.command:serve", "One sandboxed run as an MCP server on stdio.", 14)]
