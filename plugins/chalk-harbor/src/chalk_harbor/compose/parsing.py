"""Reading a task's Compose file with `docker compose config`, as Harbor sets it up. That needs no engine."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chalk.sdk import UsageError, printable
from chalk_harbor.compose import FILE
from chalk_harbor.compose.references import check_references
from chalk_harbor.config import MAIN
from chalk_harbor.folder import Folder, wants_variables
from chalk_harbor.inside import ARTIFACT_LOGS, VERIFIER_LOGS

Container = Mapping[str, Any]
"""One of the file's services, in Compose's long form."""

MAIN_IMAGE = "hb__main"
KEEP_ALIVE = ["sh", "-c", "sleep infinity"]
LOGS = {"VERIFIER_LOGS": VERIFIER_LOGS, "AGENT_LOGS": "/logs/agent", "ARTIFACTS": ARTIFACT_LOGS}
"""Older tasks mount these folders themselves, through variables that Harbor sets."""

_PARSE_S = 120
_UNSET = re.compile(r'The \\?"(\w+)\\?" variable is not set')
_INSTALL = f"It has {FILE}, which Chalk reads with `docker compose config`. Install Docker's Compose plugin."


def parse(folder: Folder) -> dict[str, Any]:
    check_references(folder)
    done = _run_compose(folder)
    if done.returncode:
        if subprocess.run(["docker", "compose", "version"], capture_output=True, check=False).returncode:
            raise UsageError(_INSTALL)
        said = printable(done.stderr).strip().splitlines() or ["It said nothing."]
        raise UsageError(f"{FILE} is not a Compose file that can be read: {said[-1][:500]}")
    project: dict[str, Any] = json.loads(done.stdout.replace("$$", "$"))  # It escapes each for a second reading.
    if len(project["services"]) > 1:
        _check_variables(folder, project, _UNSET.findall(done.stderr))
    return project


def _run_compose(folder: Folder) -> "subprocess.CompletedProcess[str]":
    docker = shutil.which("docker")
    if not docker:
        raise UsageError(_INSTALL)
    file = folder.need(FILE)
    with tempfile.TemporaryDirectory(prefix="chalk-") as scratch:
        base = Path(scratch, "base.json")
        base.write_text(json.dumps({"services": {MAIN: {"image": MAIN_IMAGE}}}), encoding="utf-8")
        # In the process's own environment, a stranger's variables could run code on this machine.
        variables = Path(scratch, "variables")
        variables.write_text(_as_env_file(_variables(folder)), encoding="utf-8", errors="replace")
        command = [docker, "compose", "--project-name", "task", "--project-directory", str(file.parent)]
        for env_file in (folder.find("environment/.env"), variables):
            if env_file:
                command += ["--env-file", str(env_file)]
        command += ["--file", str(base), "--file", str(file), "config", "--format", "json"]
        env = {"DOCKER_CONFIG": os.environ.get("DOCKER_CONFIG") or str(Path.home() / ".docker")}
        try:
            return subprocess.run(
                command, cwd=file.parent, env=env, capture_output=True, text=True, timeout=_PARSE_S, check=False
            )
        except subprocess.TimeoutExpired:
            raise UsageError(f"Compose did not finish reading {FILE} within {_PARSE_S} s.") from None


def _variables(folder: Folder) -> dict[str, str]:
    """Of the host's, only those that the user passes on."""
    environment = folder.config.environment
    resources = environment.resources
    variables = {name: os.environ[name] for name in folder.settings.pass_env if name in os.environ}
    variables |= folder.variables(environment.env)
    variables |= {
        "CONTEXT_DIR": str(folder.root / "environment"),
        "MAIN_IMAGE_NAME": MAIN_IMAGE,
        "PREBUILT_IMAGE_NAME": environment.docker_image or "",
        "CPUS": f"{resources.cpus or 0:g}",
        "MEMORY": f"{resources.memory_mb or 0}M",
    }
    for name, path in LOGS.items():
        variables |= {f"HOST_{name}_PATH": path, f"ENV_{name}_PATH": path}
    return variables


def _as_env_file(variables: Mapping[str, str]) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "$": "$$", "\n": "\\n", "\r": "\\r"})
    named = (name for name in variables if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII))
    return "".join(f'{name}="{variables[name].translate(escapes)}"\n' for name in named)


def _check_variables(folder: Folder, project: Mapping[str, Any], unset: list[str]) -> None:
    """Harbor would give a service the host's own value, such as a key, and without it the task may be unsolvable."""
    wanted = dict.fromkeys(unset)
    for container in project["services"].values():
        wanted |= {name: None for name, value in (container.get("environment") or {}).items() if value is None}
    withheld = [name for name in wanted if name in os.environ and name not in folder.settings.pass_env]
    if withheld:
        raise wants_variables(withheld)
