"""The Codex CLI as the student."""
