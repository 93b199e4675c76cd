"""The built-in tools. Each public module holds the tool of its name; all of it runs in the sandbox."""
