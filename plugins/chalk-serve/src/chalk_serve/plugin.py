"""Registers the command, and the client of its HTTP server."""

from chalk.plugin import Entry, hookimpl


@hookimpl
def chalk_commands() -> list[Entry]:
    return [Entry("serve", "chalk_serve.command:serve", "One run as an MCP server on stdio, or many over HTTP.", 14)]


@hookimpl
def chalk_clients() -> list[Entry]:
    summary = "Runs on a `chalk serve --http`."
    return [Entry(scheme, "chalk_serve.client.client:HttpClient", summary) for scheme in ("http", "https")]
