"""What made a result. Results whose conditions differ are never pooled in silence."""

import json
import time
from typing import Any

from chalk.engine.contracts.task import TaskSpec
from chalk.engine.registry import registry
from chalk.engine.settings import Settings
from chalk.engine.store import to_json
from chalk.runtime.digests import digest, digest_of_content, digest_of_listing

_LISTING_HOLDS_S = 10


def conditions_of(settings: Settings, task: TaskSpec | None = None) -> dict[str, Any]:
    """The conditions that are known before a run starts, as they read once stored."""
    declared = registry().all("settings")
    conditions: dict[str, object] = {
        "chalk": registry().version,
        "settings": {each.name: getattr(settings, each.name) for each in declared if each.changes_scores},
    }
    if task:
        uploads = [upload.source for step in task.judge_data for upload in step]
        data = [task.student_data, task.root_data, *uploads]
        period = int(time.monotonic() // _LISTING_HOLDS_S)
        conditions |= {
            "code": task.code and digest_of_content(task.code),
            "data": digest([folder and digest_of_listing(folder, period) for folder in data]),
            "row": digest(task.row),
            "image": task.image or (task.dockerfile and f"Dockerfile {digest_of_content(task.dockerfile)}"),
            "limits": vars(task.limits),
            "resources": vars(task.resources),
        }
        if task.services:
            from chalk.engine.contracts.service import digest_of_services

            conditions["services"] = digest_of_services(task.services, period)
    stored: dict[str, Any] = json.loads(to_json(conditions))
    return stored
