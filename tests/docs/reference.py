"""Writes docs/reference.md from the installed commands and settings: python tests/docs/reference.py"""

import json
from pathlib import Path

import typer.main

from chalk.cli.app import build_app
from chalk.sdk import registry

PAGE = Path(__file__).parents[2] / "docs/reference.md"
HEAD = """\
# Reference

`python tests/docs/reference.py` writes this page from the code, with every plugin installed.

## Settings

A flag wins over a `CHALK_<NAME>` variable, which wins over the project's `chalk.toml`, which wins over
`~/.config/chalk/chalk.toml`. In a variable, a list is comma-separated or JSON. An unknown key is an error.

A setting marked *trust* opens this machine to the sandbox or redirects a key. Chalk takes it from a project's file only
after `chalk trust` has recorded your consent to that value, so a repository that you clone cannot set it for you.

| Setting | Default | Meaning | From |
|---|---|---|---|
"""
COMMANDS = """
## Exit codes

| Code | Meaning |
|---|---|
| 0 | The job ran, whatever the scores |
| 1 | A fault, or a failed check or audit |
| 2 | Bad usage |
| 3 | A ticket went to detention |
| 128+n | Signal n |

## Commands
"""


def helps(command, words):
    if hasattr(command, "commands"):
        for name, inner in command.commands.items():
            yield from helps(inner, [*words, name])
    if not hasattr(command, "commands") or command.invoke_without_command:
        context = command.context_class(command, info_name=" ".join(words), terminal_width=110)
        yield f"\n### `{' '.join(words)}`\n\n```text\n{command.get_help(context)}\n```\n"


def render():
    parts = [HEAD]
    for plugin in sorted(registry().plugins, key=lambda plugin: plugin.name != "chalk-core"):
        for setting in plugin.offers.get("settings", ()):
            default = "" if setting.default in (None, [], {}) else f"`{json.dumps(setting.default)}`"
            summary = setting.summary.replace("|", "\\|") + " *trust*" * setting.needs_trust
            parts.append(f"| `{setting.name}` | {default} | {summary} | {plugin.name} |\n")
    parts.append(COMMANDS)
    for entry in registry().all("commands"):
        parts += helps(typer.main.get_command(build_app(entry.name)).commands[entry.name], ["chalk", entry.name])
    return "".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render())
