"""The part of the backend contract that is about snapshots. The core's default needs no code in a backend."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import pytest

from chalk.sdk import Identity, Sandbox, snapshots, task_spec
from chalk.testing.classroom import Classroom
from chalk.testing.contract import Contract
from chalk.testing.projects import Project

_CHANGES = r"""
set -e
mkdir -p d/empty d/deep/er /srv/made; echo one > d/a; ln d/a d/hard; ln -s ../nowhere d/link; mkfifo d/pipe
printf x > $'d/not utf-8 \xff\n'; truncate -s 3M d/sparse; echo secret > d/closed; chmod 600 d/closed
chown 1000:1000 d/a d/deep; chmod 4751 d/a; chmod 500 d/deep; touch -d '2001-02-03 04:05:06.7' d/a
echo added >> /etc/shells; rm /etc/nsswitch.conf; rm -r /var/log
echo temporary > /tmp/t
"""
_TREE = r"""
cd /; find workdir srv tmp etc/shells -printf '%p %y %m %U %G %l\n' -type f -printf '%p %s %n %T@\n' | sort
find workdir srv tmp etc/shells -type f -print0 | sort -z | xargs -0 cksum; ls -A /etc /var
"""
_REMEMBERING = """
    def setup(self):
        self.word = os.urandom(8).hex()
        Path("word.txt").write_text(self.word)
        ProtectedStore().write("word", self.word)

    def judge(self, attempt):
        return attempt.read_text("sub/answer.txt").strip() == self.word == ProtectedStore().read("word")
"""


class Snapshots(Contract):
    @pytest.fixture
    def author(self, tmp_path: Path, room: Classroom) -> Iterator[Project]:
        yield Project(tmp_path / "project")
        room.dismiss()

    def test_a_snapshot_gives_the_same_tree(self, room: Classroom, author: Project, tmp_path: Path) -> None:
        job = room.job(author.task())
        spec = task_spec(dataclasses.replace(job.task, identity=Identity.ROOT), job.settings)
        store = snapshots.ContentStore(tmp_path / "store")

        async def compare() -> tuple[str, str]:
            backend = room.runner.backend(await room.runner.choose_backend(spec))
            async with Sandbox.start(backend, spec) as first, Sandbox.start(backend, spec) as second:
                await snapshots.mark_base(first)
                await snapshots.mark_base(second)
                changed = await first.run(_CHANGES, merge=True)
                assert changed.ok, changed.stdout
                await second.run("mkdir d; echo other > d/a; echo extra > d/extra; touch /tmp/extra")
                layer = await snapshots.take(first, store, 1 << 30)
                await snapshots.restore(second, store, [layer])
                return (await first.run(_TREE)).stdout, (await second.run(_TREE)).stdout

        original, restored = room.wait(compare())
        assert "d/sparse" in original
        assert restored == original

    def test_a_fork_goes_on_from_its_snapshot(self, room: Classroom, author: Project) -> None:
        parent = room.seat(author.task(_REMEMBERING))
        parent.bash("mkdir sub; cd sub; WORD=$(cat ../word.txt); rm ../word.txt")
        branch = room.fork(author, room.wait(parent.run.snapshot()))
        assert branch.bash("echo $WORD > answer.txt; ls ..") == "sub\n"
        assert branch.score() == 1
        assert parent.score() == 0

    def test_a_judge_with_artifacts_gets_those_alone(self, room: Classroom, author: Project) -> None:
        author.task("""
            @property
            def steps(self):
                look = lambda attempt: Score(1, attempt.run("ls out . /tmp").stdout.split())
                return [Step("Go.", look, solution="mkdir out; touch out/a b /tmp/c", artifacts=["out/"])]
        """)
        result = room.run(author)
        assert result.score == 1, result.error
        assert result.steps[0]["details"] == [".:", "out", "/tmp:", "out:", "a"]

    def test_each_run_starts_from_what_build_cmd_made(self, room: Classroom, author: Project) -> None:
        author.write("student_data/source", "built from this")
        author.task('build_cmd = "mkdir made; cp source made/copy; echo $RANDOM$RANDOM > made/stamp"')
        first = room.seat(author)
        stamp = first.bash("cat made/stamp; echo changed > made/copy; mv made moved")
        assert room.seat(author).bash("cat made/stamp made/copy; ls") == f"{stamp}built from thismade\nsource\n"
