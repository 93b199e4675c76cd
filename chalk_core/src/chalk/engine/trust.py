"""The user's consent to one value of one setting in one project."""

import hashlib
import json
import os
from pathlib import Path


def config_dir() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "chalk")


def is_trusted(project: Path, name: str, value: object) -> bool:
    return _record(project, name, value)[0].exists()


def grant(project: Path, name: str, value: object) -> None:
    path, text = _record(project, name, value)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.write_text(text + "\n", encoding="utf-8")


def revoke(project: Path) -> int:
    """Withdraw all consent for a project, and count it."""
    records = list(_folder(project).glob("*.json"))
    for path in records:
        path.unlink()
    return len(records)


def _folder(project: Path) -> Path:
    return config_dir() / "trusted" / hashlib.sha256(os.fsencode(project)).hexdigest()


def _record(project: Path, name: str, value: object) -> tuple[Path, str]:
    text = json.dumps({"project": str(project), "setting": name, "value": value}, sort_keys=True, default=str)
    return _folder(project) / f"{hashlib.sha256(text.encode()).hexdigest()}.json", text
