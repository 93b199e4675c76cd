"""`chalk serve`: one sandboxed run as an MCP server."""
