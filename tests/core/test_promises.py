"""Small promises of the manual, and of MCP, that no larger test checks."""

import asyncio
import json

import pytest
from tickets.workshop import Workshop, kept

from chalk.protocol.mcp import ToolClient
from chalk.sdk import Settings, ticket_spec

TOOL = '''
import os, subprocess
from fastmcp.tools.tool import ToolResult
from chalk import ProtectedStore
from chalk.subprocess import make_demote_fn, student_env

def child(command: str, fds: list[int], demote_id: str = "1000") -> ToolResult:
    """Store the command, and run it as the student."""
    ProtectedStore().write("command", command)
    os.environ["CHALK_DEMOTE_ID"] = demote_id
    how = {"env": student_env(), "preexec_fn": make_demote_fn(*fds), "capture_output": True, "text": True}
    done = subprocess.run(["bash", "-c", command], input="in\\n", **how)
    return ToolResult(content=f"{done.stdout}|{done.stderr}")
'''


@pytest.fixture
def child(local, project):
    project.write("src/environment/tools/child.py", TOOL)
    student = local.seat(project.task("tools = ['child']"))
    return lambda command, **more: student.call("child", command=command, **more).text


def test_each_named_pipe_is_handed_over_and_the_others_still_work(child):
    assert (
        child("cat /dev/stdin; echo out > /proc/self/fd/1; echo err > /dev/stderr", fds=[0, 1, 2]) == "in\nout\n|err\n"
    )
    assert child("cat; echo err >&2", fds=[]) == "in\n|err\n"
    assert child("cat /dev/stdin; echo err > /dev/stderr", fds=[1]).count("Permission denied") == 2


def test_the_childs_ids_come_from_chalk_demote_id(child):
    assert child("echo $(id -u) $(id -g)", fds=[], demote_id="1234") == "1234 1234\n|"


def test_check_lists_a_tool_that_no_task_uses(project):
    project.write("src/environment/tools/child.py", TOOL)
    listed = project.task().chalk("check").stdout
    assert all(name in listed for name in ("child", "bash", "view_lines_in_file", "replace_in_file"))


def test_variables_choose_the_image_and_the_ram_disks_size(project, monkeypatch):
    monkeypatch.setenv("CHALK_IMAGE", "mine:1")
    monkeypatch.setenv("CHALK_TMPFS_SIZE", "300m")
    spec = ticket_spec("T-1", Settings.load(project.root))
    sizes = {disk.target: disk.size for disk in spec.ram_disks}
    assert (spec.image, sizes["/work"], sizes["/home/chalk"]) == ("mine:1", 300 << 20, 1 << 30)


def test_setup_and_the_rubric_run_with_bash(tmp_path):
    shop = Workshop(tmp_path / "code", test_cmd="cat ~/seen; echo rubric-{a,b}")
    shop.ticket()
    (log,) = kept(shop.work(env={"CHALK_SETUP_CMD": "echo setup-{a,b} > ~/seen"}), "rubric.log", "verify")
    assert "setup-a setup-b\nrubric-a rubric-b" in log


def test_the_mcp_client_never_cancels_its_greeting():
    sent = []

    class Silent:
        async def send(self, raw):
            sent.append(json.loads(raw)["method"])

        async def receive_json(self):
            await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(ToolClient.connect(Silent()), 0.01))
    assert sent == ["initialize"]
