"""Whatever a student leaves, or a sandbox claims, the host comes to no harm and a 0 stays a 0."""

import json
import os
import secrets
import stat
from pathlib import Path

import pytest

from chalk.sdk import Fault, snapshots
from chalk.snapshots.layers import checked

LEFT_BEHIND = {
    "links": "ln -s / root; ln -s /root_data data; ln -s loop loop; ln -s ../../../../etc/passwd up; ln -s /dev/zero z",
    "special": "mkfifo pipe; python -c \"import socket; socket.socket(socket.AF_UNIX).bind('socket')\"",
    "setuid": "cp /bin/true t; chmod 6777 t; mkdir closed; touch closed/f; chmod 0 closed/f closed",
    "hard links": "head -c 1M /dev/urandom > f; for n in {1..600}; do ln f f$n; done",
    "sparse": "for n in {1..50}; do truncate -s 1P s$n; done",
    "names": r"touch $'\xff\xfe' $'new\nline' -- -rf $'\e[2J' ...; ln -s $'\xff' $'\xfd'; touch -d @99999999999 late",
    "deep": "python -c \"import os\nfor n in range(3000): os.mkdir('d' * 20); os.chdir('d' * 20)\"",
    "many": 'mkdir m; cd m; python -c "import os\nfor n in range(40000): os.mknod(str(n))"',
}


@pytest.mark.parametrize("kind", LEFT_BEHIND)
def test_a_0_stays_a_0_when_it_is_kept_and_regraded(project, kind):
    project.task("resources = Resources(memory_mb=100, disk_mb=100)")  # With less memory, fewer entries are too many.
    (old,) = project.run("--backend", "local", "--agent", "command", "-A", f"run={LEFT_BEHIND[kind]}")
    assert (old["score"], old["stop_reason"]) == (0, "finished")
    assert bool(old["not_kept"]) == (kind in ("sparse", "deep", "many"))
    stored = [path.lstat() for path in (project.root / "runs").rglob("*") if not path.is_dir()]
    assert all(stat.S_ISREG(info.st_mode) and not info.st_mode & 0o7111 for info in stored)
    assert sum(info.st_size for info in stored) < 8 << 20
    assert json.loads(project.chalk("regrade", old["dir"], "--json").stdout)["score"] == 0


def test_a_student_that_swaps_links_in_gets_no_file_of_roots_into_its_work(local, project):
    key = secrets.token_hex()  # Other tests share the store.
    project.write("root_data/f", key)
    student = local.seat(project.task())
    student.bash("mkdir d; echo its own > d/f; while :; do mv d e; ln -s /root_data d; rm d; mv e d; done &")
    for _ in range(30):
        snapshot = local.wait(student.run.snapshot())
    store = snapshots.ContentStore.beside(snapshot.path.parent)
    assert key.encode() not in {path.read_bytes() for path in store.folder.iterdir()}


def test_a_write_through_mmap_is_kept(local, project):
    student = local.seat(project.task('def setup(self): Path("answer.txt").write_text("41")'))
    student.bash(
        "python -c \"import mmap; f = open('answer.txt', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0]; m[1] = 50\""
    )
    assert local.fork(project, local.wait(student.run.snapshot())).score() == 1


@pytest.mark.parametrize(
    "claim",
    [
        {"path": "/a/../../etc/passwd"}, {"path": "relative"}, {"path": "/a//b"}, {"path": "/a/"}, {"path": "/a\0"},
        {"path": "/\ud800"}, {"path": ""}, {"content": "../../result.json"}, {"kind": "device"}, {"size": -1},
        {"size": "1"}, {"keeps": [1]}, {"mode": None},
    ],
)  # fmt: skip
def test_an_impossible_entry_is_refused(claim):
    with pytest.raises(Fault, match="malformed"):
        checked([list(snapshots.Entry("/a", "file")._replace(**claim))])


@pytest.mark.parametrize("first_id", [None, 0x7000_0000] if os.getuid() == 0 else [None])
def test_unpacking_never_follows_a_link_or_leaves_a_setuid_bit(tmp_path, first_id):
    outside, folder = tmp_path / "outside", tmp_path / "folder"
    outside.mkdir(mode=0o700)
    folder.mkdir()
    store = snapshots.ContentStore(tmp_path / "store")
    content = store.add(b"x")
    entries = [
        snapshots.Entry("/w/link", "link", content=str(outside)),
        snapshots.Entry("/w/link", "folder", 0o777),
        snapshots.Entry("/w/link/planted", "file", size=1, content=content),
        snapshots.Entry("/w/setuid", "file", 0o6755, size=1, content=content, mtime_ns=10**40),
        snapshots.Entry("/w/" + "n" * 300, "folder"),
        snapshots.Entry("/w/pipe", "pipe"),
    ]
    left_out = snapshots.unpack(store, entries, "/w", folder, links=True, first_id=first_id)
    assert (list(outside.iterdir()), stat.S_IMODE(outside.stat().st_mode)) == ([], 0o700)
    assert stat.S_IMODE(Path(folder, "setuid").stat().st_mode) == 0o755
    assert len(left_out) == 4
