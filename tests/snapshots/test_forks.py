"""`run.snapshot()` and `open_run(snapshot)`."""

import asyncio
import pickle
import re
import subprocess
import sys

import pytest
from support import REPOSITORY

import chalk
from chalk.testing import events

TWO_STEPS = """
    system_prompt = "Be brief."
    limits = Limits(tool_calls=3)

    def setup(self):
        self.token = os.urandom(8).hex()
        Path("token").write_text(self.token)

    def first(self, attempt):
        self.seen = attempt.answer
        ProtectedStore().write("first", "graded")
        return 0.5

    def second(self, attempt):
        is_right = attempt.read_text("copy") == self.token
        return Score(is_right, [self.seen, ProtectedStore().read("first")])

    @property
    def steps(self):
        return [Step("One.", self.first), Step("Two.", self.second)]
"""
IN_ANOTHER_PROCESS = """
import asyncio, pickle, sys, chalk
async def main():
    for start in (pickle.load(sys.stdin.buffer), sys.argv[1]):
        async with chalk.open_run(start) as run:
            print((await run.call("bash", {"command": "cat note; echo $MARK"})).text.split())
asyncio.run(main())
"""


async def bash(run, command):
    return (await run.call("bash", {"command": command})).text


def test_a_fork_has_the_same_files_store_messages_and_step(project):
    async def main():
        async with chalk.open_run("example", project=project.root, backend="local") as parent:
            await parent.end_step("said once")
            await bash(parent, "mv token /tmp/token; greet() { echo hello; }; LIST=(a b); unset LOGNAME; false")
            snapshot = await parent.snapshot()
            assert await bash(parent, "echo $?; rm /tmp/token") == "1\n"
            async with chalk.open_run(snapshot) as branch:
                assert (snapshot.step, snapshot.lost, branch.messages) == (2, [], parent.messages)
                assert await bash(branch, "greet; echo ${LIST[1]} ${LOGNAME-unset}") == "hello\nb unset\n"
                again = await branch.snapshot()
            async with chalk.open_run(again) as twig:
                assert await bash(twig, "greet; cp /tmp/token copy") == "hello\n"
                assert await bash(twig, "echo a fourth call") == "The step is over."
                return await twig.end_step()

    project.task(TWO_STEPS)
    result = asyncio.run(main())
    assert (result.score, result.steps[1]["details"]) == (0.75, ["said once", "graded"])
    assert [event["id"] for event in events(result, "tool_call")] == ["call-1", "call-2", "call-3"]
    assert [event["step"] for event in events(result, "step_start")] == [1, 2]
    assert [event["text"] for event in events(result, "message")] == ["Be brief.", "One.", "said once", "Two."]


def test_a_snapshot_outlives_its_run_and_its_process(project, tmp_path):
    async def main():
        async with chalk.open_run("example", project=project.root, backend="local") as run:
            await bash(run, "echo kept > note; MARK=set; sleep 600 & sleep 0.2")
            return await run.snapshot()

    project.task()
    snapshot = asyncio.run(main())
    command = [sys.executable, "-c", IN_ANOTHER_PROCESS, snapshot.path]
    child = subprocess.run(command, input=pickle.dumps(snapshot), capture_output=True, cwd=tmp_path, check=True)
    assert snapshot.lost == ["sleep"]
    assert child.stdout == b"['kept', 'set']\n" * 2


def test_a_fork_does_not_show_its_student_what_is_roots(local, project):
    parent = local.seat(
        project.task("""
            def setup(self):
                Path("closed").mkdir(mode=0o700)
                Path("closed/key").write_text("the key")
                Path("/root_data/key").write_text("the key")
        """)
    )
    parent.bash("mv closed moved; ln -s /root_data closed")
    branch = local.fork(project, local.wait(parent.run.snapshot()))
    assert branch.bash("cat moved/key closed/key /root_data/key").count("Permission denied") == 3


@pytest.mark.parametrize("fault", ["too large", "missing", "damaged"])
def test_a_snapshot_that_cannot_be_restored_is_refused(project, fault):
    async def main():
        async with chalk.open_run("example", project=project.root, backend="local", keep_size="1m") as run:
            await bash(run, "truncate -s 2M large" if fault == "too large" else "touch small")
            snapshot = await run.snapshot()
        if fault == "missing":
            snapshot.path.unlink()
        if fault == "damaged":
            snapshot.path.write_text("[]")
        async with chalk.open_run(snapshot.path):
            pass

    project.task()
    with pytest.raises(chalk.ChalkError, match=r"lacks /workdir/large|cannot be read|is damaged"):
        asyncio.run(main())


@pytest.mark.parametrize(("settings", "is_kept"), [({}, False), ({"keep": "all"}, True)])
def test_open_run_keeps_work_only_on_request(project, settings, is_kept):
    async def main():
        async with chalk.open_run("example", project=project.root, backend="local", **settings) as run:
            await bash(run, "echo 42 > answer.txt")
            return await run.end_step()

    project.task()
    assert asyncio.run(main()).has_kept_work == is_kept
    assert bool(list(project.root.glob("runs/*/.work"))) == is_kept


def test_the_manuals_example(project, monkeypatch):
    source = re.search(r"```python\n(.*?)```", (REPOSITORY / "docs/snapshots.md").read_text(), re.DOTALL)[1]
    exec(source, names := {})
    monkeypatch.chdir(project.task().root)
    monkeypatch.setenv("CHALK_BACKEND", "local")
    assert asyncio.run(names["branch_out"]("example", ["echo 42 > ../answer.txt", "echo 42 > answer.txt"])) == [1, 0]
