"""The tutorial, followed from top to bottom as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support import REPOSITORY


def run_in_bash(script, folder):
    """What it prints, with each run of white space made one space."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "CHALK_BACKEND": "local"}
    ran = subprocess.run(["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True)
    assert ran.returncode == 0, script + ran.stdout + ran.stderr
    return " ".join(ran.stdout.split())


def test_each_command_works_and_prints_what_the_page_shows(tmp_path):
    page = (REPOSITORY / "docs/tutorial.md").read_text()
    needs_no_key, _ = page.split("## Next")
    (_, first), *blocks = re.findall(r"```(\w+)\n(.*?)```", needs_no_key, re.DOTALL)
    assert {language for language, _ in blocks} == {"sh", "python", "text"}

    printed = run_in_bash(first, tmp_path)
    project = tmp_path / "my-env"
    task = project / "src/environment/tasks/totals.py"
    for language, text in blocks:
        if language == "sh":
            printed = run_in_bash(text, project)
        elif language == "text":
            lines_in_order = ".*".join(re.escape(" ".join(line.split())) for line in text.splitlines())
            assert re.search(lines_in_order, printed), f"{text} is not in: {printed}"
        elif text.startswith("# src/"):
            task.write_text(text)
        else:
            task.write_text(re.sub(r"judge = .*\n", text, task.read_text()))
