"""What a student is told of a task's skills, each a folder with a `SKILL.md`."""

import re
from pathlib import Path

_FRONT_MATTER = re.compile(r"---\s*\n(.*?)\n---", re.DOTALL)


def notice(folder: str | None) -> str:
    if not folder:
        return ""
    lines = [f"This task has skills in {folder}. Read a skill's SKILL.md before you do what it describes."]
    for file in sorted(Path(folder).glob("*/SKILL.md")):
        front_matter = _FRONT_MATTER.match(file.read_text(encoding="utf-8-sig", errors="replace"))
        if front_matter:
            lines += ["", f"{file}:", front_matter[1]]
    return "\n".join(lines)
