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
    "Agent", "BATCH", "Backend", "Box", "BrokenTasks", "Budget", "CAPABILITIES", "ChalkError", "Charge", "Course",
    "Desk", "EVENTS", "Ending", "Excerpt", "Exit", "FINISHED", "FORMAT", "Fault", "GitTransport", "Identity", "Image",
    "Job", "Mount", "NextStep", "OpenRun", "Process", "Prompt", "RESULT", "ROOT_STUDENT_CAPABILITIES", "RamDisk",
    "Reply", "Result", "Run", "Runner", "STUDENT", "Sandbox", "SandboxLost", "SandboxSpec", "Settings", "Spending",
    "Stop", "StopReason", "Tally", "TaskSpec", "ToolCatalog", "ToolOutput", "Transient", "Unavailable", "Upload",
    "Usage", "UsageError", "as_finished", "builtin_tools", "cache_dir", "cached", "check_all", "describe",
    "find_project", "fingerprint", "folder_name", "is_shallow", "layout", "make_agent", "new_folder", "parse_size",
    "plan", "play_command", "printable", "project_for", "read_events", "read_toml", "registry", "run_job", "runtime",
    "NoTokenIds", "STUDENTS_ROUTES", "TokenSequence", "certificates", "private_files",
    "select_tasks", "set_aside", "snapshots", "TaskInfo", "Client", "checked_row", "instantiate",
    "EarlierSetup", "StepPlan", "TodaysTasks", "open_terminal", "project_of", "results_in", "settings_of", "visit",
    "ROLE_PREFIX", "Grade", "Grading", "task_spec", "ticket_spec", "to_json", "trust", "unknown", "venvs", "write_json",
    "UNFINISHED", "find_batches", "find_runs", "is_batch", "is_plain_file", "is_run", "newest_first", "read_run",
    "cached_async", "engine_image", "portable_packages",
    "original_of",
]  # fmt: skip
