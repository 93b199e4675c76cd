"""`chalk serve`: one sandboxed run as an MCP server, or many over HTTP for trainers on other machines."""
