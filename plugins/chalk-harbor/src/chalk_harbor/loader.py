"""From Harbor task folders to Chalk's tasks."""

import dataclasses
import fnmatch
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chalk import Limits
from chalk.sdk import BrokenTasks, Settings, TaskSpec, ToolCatalog, UsageError
from chalk_harbor import compose, network, sandboxes
from chalk_harbor.config import StepConfig
from chalk_harbor.course import HarborCourse, HarborStep
from chalk_harbor.folder import Folder, names_in, text_of
from chalk_harbor.tampering import Guard
from chalk_harbor.toolchain import words_in

if TYPE_CHECKING:
    from chalk_harbor.compose.containers import Composition

_TOOLS = ("bash", "view_lines_in_file", "replace_in_file", "write_file", "view_image_file")
_MCP_TOOLS = {name: f"chalk_harbor.inside.mcp_tools:{name}" for name in ("list_mcp_tools", "call_mcp_tool")}
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*\n|\s*\n)*", re.IGNORECASE)


def load(path: Path, settings: Settings) -> list[TaskSpec] | None:
    # A download from Harbor's registry keeps each task under a folder of its own.
    marks = (mark for depth in ("", "*/", "*/*/") for mark in sorted(path.glob(f"{depth}task.toml")))
    folders: dict[Path, None] = {}
    for mark in marks:
        if not any(parent in folders for parent in mark.parents):
            folders[mark.parent] = None
    if not folders:
        if any(path.glob("run-tests.sh")) or any(path.glob("*/run-tests.sh")):
            raise UsageError(f"{path} is in Terminal-Bench 1's format. Convert it with `harbor task migrate`.")
        return None
    tools = ToolCatalog().pick(_TOOLS)
    tasks = []
    problems = []
    for folder in folders:
        try:
            tasks.append(_task(Folder(folder, settings), tools))
        except UsageError as error:
            problems.append(f"{folder.name}: {error}")
    if problems:
        raise BrokenTasks(problems, tasks)
    return tasks


def _task(folder: Folder, tools: Mapping[str, str]) -> TaskSpec:
    config = folder.config
    environment = config.environment
    steps = config.steps or [StepConfig(name="")]
    _refuse_unsupported(folder, steps[0])
    composition = _read_compose_file(folder)
    rows = [_row(folder, step) for step in steps]
    plans = [_plan(folder, step, index, rows[index]) for index, step in enumerate(steps)]
    for row, plan in zip(rows, plans, strict=True):
        if plan.verifier:  # The verifier's user and variables are for its own sandbox.
            row.update(user=None, env={}, is_separate=True)
    user = steps[0].agent.user or config.agent.user
    task = sandboxes.task_in(folder, environment, rows, user=user, **_extras(folder))
    tables = [config.solution.env, *(verifier.env for verifier in config.verifiers)]
    tables += [verifier.environment.env for verifier in config.verifiers if verifier.environment]
    withheld = names_in(*tables)
    if composition:
        withheld |= composition.withheld
        task = dataclasses.replace(task, services=composition.services, hosts=composition.hosts)
    course = HarborCourse(
        plans=plans,
        setup_hosts=network.granted([environment], folder.settings),
        withheld=withheld - names_in(environment.env),
        files=sandboxes.loose_files(folder),
        env=task.row["env"],
        solution_env=folder.variables(config.solution.env, needed=folder.settings.agent == "solution"),
        healthcheck=environment.healthcheck,
        only_final=config.multi_step_reward_strategy == "final",
        resources=task.resources,
    )
    if environment.mcp_servers:
        tools = {**tools, **_MCP_TOOLS}
    return dataclasses.replace(
        sandboxes.in_students_image(folder, task),
        tools=tools,
        known_tools=list(tools),
        judge_data=[sandboxes.tests_of(folder, step) for step in steps],
        limits=dataclasses.replace(task.limits, seconds=plans[0].seconds),
        source=folder.root,
        course=course,
    )


def _read_compose_file(folder: Folder) -> "Composition | None":
    if not folder.find(compose.FILE):
        return None
    from chalk_harbor.compose.containers import Composition

    composition = Composition(folder)
    composition.adjust_main()
    return composition


def _needs_instructions(folder: Folder) -> bool:
    return folder.settings.agent not in (None, "solution", "none")


def _refuse_unsupported(folder: Folder, first_step: StepConfig) -> None:
    lacking = list(folder.config.unsupported())
    if _needs_instructions(folder) and folder.find(f"{first_step.place}trajectory.json"):
        lacking.append("a trajectory.json to continue from")
    places = ("tests", "solution", "steps")
    if any(_hides_files(file) for place in places for file in (folder.root / place).rglob(".harborignore")):
        lacking.append("a .harborignore that hides files")
    if lacking:
        raise UsageError(f"Chalk does not support {', '.join(lacking)}. Leave it out with '!NAME' or --skip-refused.")


def _hides_files(ignore_file: Path) -> bool:
    """Whether the last part of any pattern fits a name below it. That errs on the side of yes."""
    lines = text_of(ignore_file).splitlines() if ignore_file.is_file() else []
    patterns = [line.strip().rstrip("/").rpartition("/")[2] for line in lines if not line.startswith(("#", "!"))]
    names = [path.name for path in ignore_file.parent.rglob("*") if path != ignore_file]
    return any(fnmatch.filter(names, pattern) for pattern in patterns)


def _extras(folder: Folder) -> dict[str, object]:
    """What only some tasks tell their sandbox. The others' rows stay as they were stored."""
    environment = folder.config.environment
    servers = [
        server.model_dump() | {"headers": folder.variables(server.headers, embedded=True)}
        for server in environment.mcp_servers
    ]
    extras = {"mcp_servers": servers, "skills_dir": environment.skills_dir}
    return {name: value for name, value in extras.items() if value}


def _solve_script(folder: Folder, step: StepConfig) -> Path | None:
    return folder.find(f"{step.place}solution/solve.sh", "solution/solve.sh")


def _row(folder: Folder, step: StepConfig) -> dict[str, Any]:
    """What a sandbox is told of a step."""
    own = step.verifier
    shared = folder.config.verifier
    instructions = _CANARY.sub("", text_of(folder.need(f"{step.place}instruction.md")))
    if not instructions.strip() and _needs_instructions(folder):
        raise UsageError(f"{step.place}instruction.md is empty. Write what the student is to do.")
    sets_own_timeout = "timeout_sec" in own.model_fields_set
    return {
        "instructions": instructions,
        "solved": _solve_script(folder, step) is not None,
        "seconds": own.timeout_sec if sets_own_timeout else shared.timeout_sec,
        "user": own.user or shared.user,
        "env": folder.variables(shared.env | own.env),
    }


def _plan(folder: Folder, step: StepConfig, index: int, row: Mapping[str, Any]) -> HarborStep:
    """What stays on the host of a step."""
    config = folder.config
    settings = folder.settings
    solve = _solve_script(folder, step)
    played = text_of(solve) if solve and settings.agent == "solution" else ""
    verifier = None
    guard = None
    if config.is_separate(step):
        verifier = sandboxes.separate_verifier(folder, step, index, row)
        verifiers_hosts = network.granted([config.environment], settings)  # The student's sandbox only collects.
    else:
        tests = sandboxes.test_script(folder, step)
        verifiers_hosts = network.granted([step.verifier, config.verifier, config.environment], settings, tests)
        guard = Guard(words_in(tests), words_in(row["instructions"]), has_solution=solve is not None)
    return HarborStep(
        seconds=step.agent.timeout_sec or config.agent.timeout_sec or Limits.seconds,
        solution=solve and folder.find(str(solve.parent)),
        files=folder.find(f"{step.place}workdir") if step.place else None,
        healthcheck=step.healthcheck,
        minimum=step.min_rewards,
        students_hosts=network.granted([step.agent, config.agent, config.environment], settings, played),
        verifiers_hosts=verifiers_hosts,
        collect=[*config.verifier.collect, *step.verifier.collect],
        artifacts=sandboxes.artifacts_of(folder, step) if verifier else [],
        verifier=verifier,
        guard=guard,
    )
