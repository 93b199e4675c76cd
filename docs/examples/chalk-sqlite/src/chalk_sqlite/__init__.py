from chalk.plugin import ToolProvider, hookimpl


@hookimpl
def chalk_tool_providers() -> list[ToolProvider]:
    return [ToolProvider("sqlite", {"query": "chalk_sqlite.query:query"})]
