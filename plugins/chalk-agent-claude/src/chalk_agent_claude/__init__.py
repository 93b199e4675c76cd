"""The Claude Code CLI as the student."""
