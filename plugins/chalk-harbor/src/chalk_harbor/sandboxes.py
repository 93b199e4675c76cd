"""The sandbox of a task's student, and that of a separate verifier."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chalk import Limits
from chalk.sdk import Identity, TaskSpec, Upload, UsageError
from chalk_harbor import network
from chalk_harbor.config import Artifact, Environment, StepConfig
from chalk_harbor.course import VerifierCourse
from chalk_harbor.folder import Folder, text_of
from chalk_harbor.inside import ARTIFACT_LOGS, TESTS

_IMAGE_WORKDIR = "."
_JUDGE_MARGIN_S = 30


def task_in(folder: Folder, environment: Environment, steps: Sequence[Mapping[str, Any]], **row: object) -> TaskSpec:
    """What the two have in common. It has no image yet."""
    composed = folder.composed_env if environment is folder.config.environment else {}
    return TaskSpec(
        id=folder.name,
        target="chalk_harbor.inside.task:HarborTask",
        row={"steps": steps, "env": composed | folder.variables(environment.env), "user": None, **row},
        identity=Identity.ROOT,
        student_dependencies=(),  # The project's would hide the image's own Python.
        workdir=environment.workdir or _IMAGE_WORKDIR,
        limits=Limits(judge_seconds=max(step["seconds"] for step in steps) + _JUDGE_MARGIN_S),
        resources=environment.resources,
    )


def in_students_image(folder: Folder, task: TaskSpec) -> TaskSpec:
    image = folder.config.environment.docker_image
    dockerfile = None if image else folder.need("environment/Dockerfile")
    return dataclasses.replace(task, image=image, dockerfile=dockerfile)


def loose_files(folder: Folder) -> Path | None:
    """`environment/`, where no image is built from it. It is then copied into the working directory."""
    is_described = folder.find("environment/Dockerfile", "environment/docker-compose.yaml")
    return None if is_described else folder.find("environment")


def tests_of(folder: Folder, step: StepConfig) -> list[Upload]:
    found = (folder.find(name) for name in dict.fromkeys(["tests", f"{step.place}tests"]))
    return [Upload(path, TESTS) for path in found if path]


def test_script(folder: Folder, step: StepConfig, *, needed: bool = True) -> str:
    names = dict.fromkeys([f"{step.place}tests/test.sh", "tests/test.sh"])
    script = folder.need(*names) if needed else folder.find(*names)
    return text_of(script) if script else ""


def artifacts_of(folder: Folder, step: StepConfig) -> list[dict[str, Any]]:
    declared = [*folder.config.artifacts, *step.artifacts]
    if not any(artifact.source == ARTIFACT_LOGS for artifact in declared):
        declared.insert(0, Artifact(source=ARTIFACT_LOGS))
    return [artifact.model_dump(include={"source", "exclude"}) for artifact in declared]


def separate_verifier(folder: Folder, step: StepConfig, index: int, row: Mapping[str, Any]) -> TaskSpec:
    """The task whose step number `index` grades this step's artifacts."""
    config = folder.config
    environment = step.verifier.environment or config.verifier.environment or config.environment
    if environment.gpus and config.environment.gpus:  # Each run would hold some, and wait for more.
        raise UsageError("Chalk does not support GPUs for both the student and a separate verifier.")
    steps = [{**row, "received": artifacts_of(folder, step)}] * (index + 1)
    task = task_in(folder, environment, steps)
    own_image = _in_own_image(folder, step, task)
    script = test_script(folder, step, needed=own_image is None)
    hosts = network.granted([step.verifier, config.verifier, environment], folder.settings, script)
    return dataclasses.replace(
        own_image or in_students_image(folder, task),
        student_data=None if own_image else loose_files(folder),
        judge_data=[] if own_image else [tests_of(folder, step)] * (index + 1),
        course=VerifierCourse(hosts),
    )


def _in_own_image(folder: Folder, step: StepConfig, task: TaskSpec) -> TaskSpec | None:
    """An image that is named for the verifier, or built from the tests' folder, holds the tests itself."""
    candidates = [(folder.config.verifier, "tests")]
    if step.name:
        candidates.insert(0, (step.verifier, f"{step.place}tests"))
    for verifier, tests in candidates:
        if verifier.environment and verifier.environment.docker_image:
            return dataclasses.replace(task, image=verifier.environment.docker_image)
        if folder.find(f"{tests}/docker-compose.yaml"):
            raise UsageError(f"Chalk does not support Compose services ({tests}/docker-compose.yaml).")
        if folder.find(f"{tests}/Dockerfile"):
            return dataclasses.replace(task, dockerfile=folder.need(f"{tests}/Dockerfile"))
    return None
