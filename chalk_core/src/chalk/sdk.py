"""What plugins use of the core on the host. With `chalk`, `chalk.plugin`, `chalk.cli`, `chalk.subprocess`,
`chalk.judges`, `chalk.proctor` and `chalk.testing`, this is all that is public."""

from chalk.agents.scripted import play
from chalk.host import runtime, trust, venvs
from chalk.host.batch import BATCH, Batch
from chalk.host.cache import cache_dir, cached, fingerprint
from chalk.host.contracts.agent import FINISHED, Agent, Prompt, Reply
from chalk.host.contracts.backend import CAPABILITIES, Backend, Box, Ending, Image, Mount, Quota, RamDisk, SandboxSpec
from chalk.host.contracts.task import BrokenTasks, Course, Executor, Job, TaskLoader, TaskSpec, Upload
from chalk.host.contracts.transport import GitTransport
from chalk.host.desk import Desk, Service
from chalk.host.executor import as_finished, check_all
from chalk.host.external import NextStep, OpenRun
from chalk.host.registry import registry
from chalk.host.run import plan, run_job
from chalk.host.runner import Runner, make_agent
from chalk.host.sandbox import Process, Sandbox
from chalk.host.selection import project_for, select_tasks
from chalk.host.settings import Settings, find_project, parse_size, read_toml
from chalk.host.specs import task_spec, ticket_spec
from chalk.host.store import (
    EVENTS,
    FORMAT,
    RESULT,
    Result,
    RunLog,
    Usage,
    folder_name,
    new_folder,
    read_events,
    set_aside,
    to_json,
    write_json,
)
from chalk.host.summary import Tally
from chalk.host.tools import ToolCatalog, builtin_tools
from chalk.shared import layout
from chalk.shared.channel import STREAMED, Stream
from chalk.shared.errors import (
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
from chalk.shared.layout import Identity
from chalk.shared.mcp import ToolOutput
from chalk.shared.text import Excerpt, printable

__all__ = [
    "Agent", "BATCH", "Backend", "Batch", "Box", "BrokenTasks", "CAPABILITIES", "ChalkError", "Course", "Desk",
    "EVENTS", "Ending", "Excerpt", "Executor", "Exit", "FINISHED", "FORMAT", "Fault", "GitTransport", "Identity",
    "Image", "Job", "Mount", "NextStep", "OpenRun", "Process", "Prompt", "Quota", "RESULT", "RamDisk", "Reply",
    "Result", "RunLog", "Runner", "STREAMED", "Sandbox", "SandboxLost", "SandboxSpec", "Service", "Settings", "Stop",
    "Stream", "Tally", "TaskLoader", "TaskSpec", "ToolCatalog", "ToolOutput", "Transient", "Unavailable", "Upload",
    "Usage", "UsageError", "as_finished", "builtin_tools", "cache_dir", "cached", "check_all", "describe",
    "find_project", "fingerprint", "folder_name", "layout", "make_agent", "new_folder", "parse_size", "plan", "play",
    "printable", "project_for", "read_events", "read_toml", "registry", "run_job", "runtime", "select_tasks",
    "set_aside", "task_spec", "ticket_spec", "to_json", "trust", "unknown", "venvs", "write_json",
]  # fmt: skip
