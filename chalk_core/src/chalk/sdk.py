"""What plugins use of the core on the host. With `chalk`, `chalk.blocking`, `chalk.plugin`, `chalk.cli`,
`chalk.subprocess`, `chalk.judges`, `chalk.proctor`, `chalk.runtime`, `chalk.services` and `chalk.testing`, this is all
that is public."""

from chalk import runtime, snapshots
from chalk.author.task import instantiate
from chalk.builtin import private_files
from chalk.builtin.catalog import ToolCatalog
from chalk.builtin.clients import Client
from chalk.builtin.engine_images import engine_image
from chalk.builtin.executor import as_finished, check_all
from chalk.builtin.external import NextStep, OpenRun
from chalk.builtin.given_rows import checked_row
from chalk.builtin.listing import TaskInfo
from chalk.builtin.old_runs import TodaysTasks, original_of, project_of, results_in, settings_of
from chalk.builtin.portable import portable_packages
from chalk.builtin.selection import project_for, select_tasks
from chalk.builtin.summary import Tally
from chalk.builtin.terminal import open_terminal
from chalk.engine import trust
from chalk.engine.budget import ROLE_PREFIX, STUDENT, Budget, Charge, Spending, Usage
from chalk.engine.contracts.agent import FINISHED, Agent, Prompt, Reply
from chalk.engine.contracts.backend import (
    CAPABILITIES,
    ROOT_STUDENT_CAPABILITIES,
    Backend,
    Box,
    Ending,
    Image,
    RamDisk,
    SandboxSpec,
)
from chalk.engine.contracts.task import BrokenTasks, Course, Job, TaskSpec, Upload
from chalk.engine.contracts.transport import GitTransport
from chalk.engine.desk import Desk
from chalk.engine.finding import find_batches, find_runs, is_batch, is_plain_file, is_run, newest_first
from chalk.engine.process import Process
from chalk.engine.reading import UNFINISHED, read_run
from chalk.engine.registry import builtin_tools, registry
from chalk.engine.run import Run
from chalk.engine.runner import Runner, make_agent
from chalk.engine.sandbox import Sandbox
from chalk.engine.sequences import STUDENTS_ROUTES, NoTokenIds, TokenSequence
from chalk.engine.settings import Settings, find_project, parse_size
from chalk.engine.store import (
    BATCH,
    EVENTS,
    FORMAT,
    RESULT,
    Result,
    folder_name,
    new_folder,
    read_events,
    set_aside,
    to_json,
    write_json,
)
from chalk.jobs.grading import Grading
from chalk.jobs.planning import plan
from chalk.jobs.retries import run_job
from chalk.jobs.setting_up import EarlierSetup
from chalk.jobs.solutions import play_command
from chalk.jobs.specs import task_spec, ticket_spec
from chalk.jobs.visiting import visit
from chalk.protocol import layout
from chalk.protocol.decoding import is_shallow
from chalk.protocol.errors import (
    ChalkError,
    Exit,
    Fault,
    SandboxLost,
    Stop,
    Transient,
    Unavailable,
    UsageError,
    describe,
    unknown,
)
from chalk.protocol.layout import Identity
from chalk.protocol.mcp import ToolOutput
from chalk.protocol.reasons import StopReason
from chalk.protocol.requests import Grade, StepPlan
from chalk.protocol.text import Excerpt, printable
from chalk.runtime import Mount, certificates, venvs
from chalk.runtime.cache import cache_dir, cached, cached_async, fingerprint
from chalk.runtime.toml import read_toml

__all__ = [
    "BATCH",
    "CAPABILITIES",
    "EVENTS",
    "FINISHED",
    "FORMAT",
    "RESULT",
    "ROLE_PREFIX",
    "ROOT_STUDENT_CAPABILITIES",
    "STUDENT",
    "STUDENTS_ROUTES",
    "UNFINISHED",
    "Agent",
    "Backend",
    "Box",
    "BrokenTasks",
    "Budget",
    "ChalkError",
    "Charge",
    "Client",
    "Course",
    "Desk",
    "EarlierSetup",
    "Ending",
    "Excerpt",
    "Exit",
    "Fault",
    "GitTransport",
    "Grade",
    "Grading",
    "Identity",
    "Image",
    "Job",
    "Mount",
    "NextStep",
    "NoTokenIds",
    "OpenRun",
    "Process",
    "Prompt",
    "RamDisk",
    "Reply",
    "Result",
    "Run",
    "Runner",
    "Sandbox",
    "SandboxLost",
    "SandboxSpec",
    "Settings",
    "Spending",
    "StepPlan",
    "Stop",
    "StopReason",
    "Tally",
    "TaskInfo",
    "TaskSpec",
    "TodaysTasks",
    "TokenSequence",
    "ToolCatalog",
    "ToolOutput",
    "Transient",
    "Unavailable",
    "Upload",
    "Usage",
    "UsageError",
    "as_finished",
    "builtin_tools",
    "cache_dir",
    "cached",
    "cached_async",
    "certificates",
    "check_all",
    "checked_row",
    "describe",
    "engine_image",
    "find_batches",
    "find_project",
    "find_runs",
    "fingerprint",
    "folder_name",
    "instantiate",
    "is_batch",
    "is_plain_file",
    "is_run",
    "is_shallow",
    "layout",
    "make_agent",
    "new_folder",
    "newest_first",
    "open_terminal",
    "original_of",
    "parse_size",
    "plan",
    "play_command",
    "portable_packages",
    "printable",
    "private_files",
    "project_for",
    "project_of",
    "read_events",
    "read_run",
    "read_toml",
    "registry",
    "results_in",
    "run_job",
    "runtime",
    "select_tasks",
    "set_aside",
    "settings_of",
    "snapshots",
    "task_spec",
    "ticket_spec",
    "to_json",
    "trust",
    "unknown",
    "venvs",
    "visit",
    "write_json",
]  # fmt: skip
