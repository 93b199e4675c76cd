"""From Harbor task folders to Chalk's tasks."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chalk import Limits, Resources
from chalk.sdk import BrokenTasks, Identity, Settings, TaskSpec, ToolCatalog, Upload, UsageError, parse_size
from chalk_harbor import network
from chalk_harbor.config import Config, StepConfig, read_config
from chalk_harbor.course import HarborCourse, Stage
from chalk_harbor.inside import TESTS

_TOOLS = ("bash", "view_lines_in_file", "replace_in_file", "write_file", "view_image_file")
_MCP_TOOLS = {name: f"chalk_harbor.inside.mcp_tools:{name}" for name in ("list_mcp_tools", "call_mcp_tool")}
_IMAGE_WORKDIR = "."
_JUDGE_MARGIN_S = 30
_TEMPLATE = re.compile(r"\A\$\{([^}:]+)(?::-(.*))?\}\Z")
_EMBEDDED_TEMPLATE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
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
    tools, tasks, problems = ToolCatalog().pick(_TOOLS), [], []
    for folder in folders:
        try:
            tasks.append(_Folder(folder, settings).task(tools))
        except UsageError as error:
            problems.append(f"{folder.name}: {error}")
    if problems:
        raise BrokenTasks(problems, tasks)
    return tasks


class _Folder:
    def __init__(self, root: Path, settings: Settings) -> None:
        self.name, self.root, self.settings = root.name, root.resolve(), settings
        self.config: Config = read_config(self._need("task.toml"))
        self._needs_instructions = settings.agent not in (None, "solution", "none")

    def _find(self, *names: str) -> Path | None:
        """The first of these that exists. A stranger's task must not lead to the user's other files."""
        for path in (self.root / name for name in names):
            if "\0" in str(path) or not Path(os.path.realpath(path)).is_relative_to(self.root):
                name = os.path.relpath(path, self.root)
                raise UsageError(f"{name} leads out of the task's folder. Put the file itself there.")
            if path.is_file() or path.is_dir():
                return path
        return None

    def _need(self, *names: str) -> Path:
        if (path := self._find(*names)) and path.is_file():
            return path
        raise UsageError(f"It has no {' or '.join(names)}.")

    def _variables(self, given: Mapping[str, str], *, needed: bool = True, embedded: bool = False) -> dict[str, str]:
        """`${NAME}` and `${NAME:-default}` read only the variables that the user passes on.

        Unless `embedded`, only a value that is nothing else counts as one.
        """
        missing: dict[str, None] = {}

        def read(template: re.Match[str]) -> str:
            name, default = template.groups()
            found = os.environ.get(name, default) if name in self.settings.pass_env else default
            if found is None:
                missing[name] = None
            return found or ""

        pattern = _EMBEDDED_TEMPLATE if embedded else _TEMPLATE
        filled = {key: pattern.sub(read, value) for key, value in given.items()}
        if missing and needed:
            wanted = " and ".join(missing)
            consent = f"CHALK_PASS_ENV={','.join(missing)}"
            raise UsageError(
                f"It wants the variable {wanted}. To consent, set it and list it in `pass_env`: {consent}."
            )
        return filled

    def _extras(self) -> dict[str, object]:
        """What only some tasks tell their sandbox. The others' rows stay as they were stored."""
        environment = self.config.environment
        servers = [
            server.model_dump() | {"headers": self._variables(server.headers, embedded=True)}
            for server in environment.mcp_servers
        ]
        extras = {"mcp_servers": servers, "skills_dir": environment.skills_dir}
        return {name: value for name, value in extras.items() if value}

    def task(self, tools: Mapping[str, str]) -> TaskSpec:
        config, environment = self.config, self.config.environment
        lacking = list(config.unsupported())
        if self._find("environment/docker-compose.yaml"):  # To Harbor, one that ends in .yml is only data.
            lacking.append("Compose services (environment/docker-compose.yaml)")
        first_step = f"steps/{config.steps[0].name}/" if config.steps else ""
        if self._needs_instructions and self._find(f"{first_step}trajectory.json"):
            lacking.append("a trajectory.json to continue from")
        if lacking:
            raise UsageError(
                f"Chalk does not support {', '.join(lacking)}. Leave it out with '!NAME' or --skip-refused."
            )
        steps = [(step, f"steps/{step.name}/") for step in config.steps] or [(StepConfig(name=""), "")]
        rows, stages = zip(*(self._step(*each) for each in steps), strict=True)
        tests = [[self._find(name) for name in dict.fromkeys(["tests", f"{place}tests"])] for _, place in steps]
        image = environment.docker_image
        dockerfile = self._find("environment/Dockerfile") if image else self._need("environment/Dockerfile")
        context = self._find("environment")
        course = HarborCourse(
            stages=stages,
            setup_hosts=network.granted([environment], self.settings),
            withheld=_names_in(config.solution.env, *(each.env for each in config.verifiers))
            - _names_in(environment.env),
            files=None if dockerfile else context,
            env=self._variables(environment.env),
            solution_env=self._variables(config.solution.env, needed=self.settings.agent == "solution"),
            healthcheck=environment.healthcheck,
            only_final=config.multi_step_reward_strategy == "final",
        )
        if environment.mcp_servers:
            tools = {**tools, **_MCP_TOOLS}
        return TaskSpec(
            id=self.name,
            target="chalk_harbor.inside.task:HarborTask",
            row={
                "steps": rows,
                "env": course.env,
                "user": steps[0][0].agent.user or config.agent.user,
                **self._extras(),
            },
            tools=tools,
            known_tools=list(tools),
            identity=Identity.ROOT,
            student_dependencies=(),  # The project's would hide the image's own Python.
            image=image,
            dockerfile=None if image else dockerfile,
            workdir=environment.workdir or _IMAGE_WORKDIR,
            judge_data=[[Upload(folder, TESTS) for folder in folders if folder] for folders in tests],
            limits=Limits(stages[0].seconds, judge_seconds=max(row["seconds"] for row in rows) + _JUDGE_MARGIN_S),
            resources=Resources(
                cpus=environment.cpus,
                memory_mb=environment.memory_mb or _megabytes(environment.memory),
                disk_mb=environment.storage_mb or _megabytes(environment.storage),
                gpus=environment.gpus,
            ),
            source=self.root,
            course=course,
        )

    def _step(self, step: StepConfig, place: str) -> tuple[dict[str, Any], Stage]:
        """What the sandbox is told of a step, and what stays on the host."""
        own, shared = step.verifier, self.config.verifier
        tests = _text(self._need(*dict.fromkeys([f"{place}tests/test.sh", "tests/test.sh"])))
        solve = self._find(f"{place}solution/solve.sh", "solution/solve.sh")
        played = _text(solve) if solve and self.settings.agent == "solution" else ""
        instructions = _CANARY.sub("", _text(self._need(f"{place}instruction.md")))
        if not instructions.strip() and self._needs_instructions:
            raise UsageError(f"{place}instruction.md is empty. Write what the student is to do.")
        environment = self.config.environment
        row = {
            "instructions": instructions,
            "solved": solve is not None,
            "seconds": (own if "timeout_sec" in own.model_fields_set else shared).timeout_sec,
            "user": own.user or shared.user,
            "env": self._variables(shared.env | own.env),
        }
        stage = Stage(
            seconds=step.agent.timeout_sec or self.config.agent.timeout_sec or Limits.seconds,
            solution=solve and self._find(str(solve.parent)),
            files=self._find(f"{place}workdir") if place else None,
            healthcheck=step.healthcheck,
            minimum={"reward": step.min_reward} if isinstance(step.min_reward, float) else step.min_reward or {},
            students_hosts=network.granted([step.agent, self.config.agent, environment], self.settings, played),
            verifiers_hosts=network.granted([own, shared, environment], self.settings, tests),
        )
        return row, stage


def _names_in(*tables: Mapping[str, str]) -> frozenset[str]:
    """The host's variables that these `env` tables read."""
    templates = (_TEMPLATE.fullmatch(value) for table in tables for value in table.values())
    return frozenset(template[1] for template in templates if template)


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _megabytes(size: str | None) -> int | None:
    return parse_size(size) >> 20 if size else None
