"""The one Task class that stands for every Harbor task. Its row says which."""

import functools
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chalk import Attempt, Score, Step, Task
from chalk.subprocess import account_in_image, student_env
from chalk_harbor.inside import (
    ACCOUNT,
    ARTIFACT_LOGS,
    COLLECTED,
    SOLUTION,
    TOOLCHAIN,
    VERIFIER_LOGS,
    accounts,
    artifacts,
    mcp_servers,
    skills,
    toolchain,
)
from chalk_harbor.inside.verifier import verify


class HarborTask(Task):
    def setup(self) -> None:
        image = json.loads(os.environ["CHALK_IMAGE_CONFIG"])
        self._env = student_env(bashrc=False)  # Harbor runs the tests in a shell that is not interactive.
        # Looked up now, before the student can edit /etc/passwd.
        users = [None, self.row["user"], *(step["user"] for step in self.row["steps"])]
        self._accounts = {user: account_in_image(user) for user in users}
        student = self._accounts[self.row["user"]]
        Path(ACCOUNT).write_text(json.dumps({"env": student.env, "proctor_env": accounts.proctor_env_for(student)}))
        Path(TOOLCHAIN).write_text(json.dumps(toolchain.survey(self._tests_env(self.row["steps"][0]))))
        for folder in (VERIFIER_LOGS, "/logs/agent", ARTIFACT_LOGS):
            os.makedirs(folder, exist_ok=True)
            os.chmod(folder, 0o777)
        mcp_servers.declare(self.row.get("mcp_servers", ()))
        entrypoint = image.get("Entrypoint")
        if entrypoint:
            # It may start the task's services. Harbor gives it this command to end with.
            with open(os.devnull, "wb") as nowhere:
                argv = [*entrypoint, "sh", "-c", "sleep infinity"]
                accounts.start(self._accounts[None], argv, self._env_of(None), nowhere)

    def _env_of(self, user: str | None) -> dict[str, str]:
        return {**self._env, **self._accounts[user].env, **self.row["env"]}

    def _tests_env(self, step: Mapping[str, Any]) -> dict[str, str]:
        return {**self._env_of(step["user"]), **step["env"]}

    @property
    def steps(self) -> list[Step]:
        notices = [text for text in (mcp_servers.notice(), skills.notice(self.row.get("skills_dir"))) if text]
        # The format does not say whether the tests need a service that the student left running.
        return [
            Step(
                "\n\n".join([step["instructions"], *notices]),
                functools.partial(self._judge, step),
                solution=f"{SOLUTION}/solve.sh" if step["solved"] else None,
                keep_alive=True,
                artifacts=[COLLECTED] if step.get("is_separate") else None,
            )
            for step in self.row["steps"]
        ]

    def _judge(self, step: Mapping[str, Any], attempt: Attempt) -> Score:
        try:
            artifacts.put_in_place(step.get("received", ()))
        except (OSError, RecursionError) as error:
            return Score(0.0, {"reason": f"The artifacts could not be put in place: {error}"})
        return verify(self._accounts[step["user"]], self._tests_env(step), attempt.workdir, step["seconds"])
