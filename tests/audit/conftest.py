from pathlib import Path

import pytest

from chalk.sdk import Settings, select_tasks
from chalk_audit.auditor import audit_tasks

collect_ignore = ["gallery"]


@pytest.fixture
def audit(tmp_path):
    """Audits tasks in a classroom's warm backend, and gives the reports by id."""

    def run(room, root: Path, *names, **how):
        settings = Settings.load(root, backend=room.runner.settings.backend)
        (folder := tmp_path / "runs/audit").mkdir(parents=True, exist_ok=True)
        how.setdefault("repeats", 2)
        tasks = select_tasks(names or [str(root)], settings)
        return {report.task: report for report in room.wait(audit_tasks(room.runner, tasks, settings, folder, **how))}

    return run
