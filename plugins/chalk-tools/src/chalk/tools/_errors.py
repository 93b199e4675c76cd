"""How a built-in tool fails."""


class ToolError(Exception):
    """Its message is for the model to read."""
