"""`chalk diff` and `chalk files`, through the CLI and real git."""

import hashlib
import os
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from harbor_tasks import samples
from support.backends import BASE_IMAGE
from work.terminals import on_a_terminal

from chalk.sdk import snapshots
from chalk.testing import Project

BEFORE = r"""
mkdir -p gone/deep was_folder
seq 20 > edited; echo x > gone/deep/x; echo y > was_folder/y; printf '\0old' > blob
for name in deleted touched script closed becomes_link becomes_folder; do echo $name > $name; done
ln -s edited link
"""
WORK = r"""
sed -i 's/^7$/seven/' edited; rm -r deleted gone was_folder becomes_*; touch touched; chmod +x script
echo file > was_folder; mkdir becomes_folder; echo z > becomes_folder/z; ln -s /etc/passwd becomes_link
ln -sfn script link; printf '\0new\377' > blob; printf 'no newline' > unended; : > empty; ln edited twin
printf 'a\r\n\e[2Jb\r\n' > steering; printf 'diff --git a/x b/x\n@@ -1 +1 @@\n--- a/x\n' > looks.patch
for name in 'a b' $'new\nline' $'\xff\xfe' 'é"\' -dash $'\e[31mred'; do echo odd > "./$name"; done
"""
NOT_FOR_A_PATCH = r"""
chmod 600 closed; mkfifo pipe; mkdir hollow .git; echo hook > .git/config; truncate -s 1T huge
printf '@@ -1 +1 @@\nelsewhere\n' > /tmp/note
"""


def run_with(project, work, *words, backend="local", **how):
    (run,) = project.run(*words, "--backend", backend, "--agent", "command", "-A", f"run={work}\ntrue", **how)
    return Path(run["dir"])


def with_setup(project, script, more=""):
    return project.task(f"def setup(self): subprocess.run(['bash', '-ec', {script!r}], check=True)\n{more}")


def made_by(folder, script):
    folder.mkdir(exist_ok=True)
    subprocess.run(["bash", "-ec", script], cwd=folder, check=True)
    return folder


def tree(folder):
    """What git can tell of a folder."""
    found = {}
    for path in folder.rglob("*"):
        if path.is_symlink():
            found[str(path.relative_to(folder))] = os.readlink(path)
        elif path.is_file():
            found[str(path.relative_to(folder))] = (path.read_bytes(), bool(path.stat().st_mode & stat.S_IXUSR))
    return found


def check_the_patch(project, run, before, work):
    """It turns what `before` makes into what `work` makes of that. Gives the patch and the notes."""
    file = project.root.parent / "the.patch"
    with file.open("wb") as output, project.start("diff", run, stdout=output) as process:
        notes = process.communicate()[1]
    assert process.returncode == 0, notes
    patched = made_by(project.root.parent / "patched", before)
    subprocess.run(["git", "apply", file], cwd=patched, check=True)
    assert tree(patched) == tree(made_by(project.root.parent / "expected", f"{before}\n{work}"))
    shutil.rmtree(patched)
    shutil.rmtree(project.root.parent / "expected")
    return file.read_bytes(), notes


def stat_of(project, run, *flags):
    return [" ".join(line.split()) for line in project.chalk("diff", run, "--stat", *flags).stdout.splitlines()]


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A project, and its run that made every kind of change."""
    project = with_setup(Project(tmp_path_factory.mktemp("busy") / "project"), BEFORE)
    return project, run_with(project, WORK + NOT_FOR_A_PATCH)


def test_git_applies_every_kind_of_change_and_the_rest_is_named(busy):
    patch, notes = check_the_patch(*busy, BEFORE, WORK)
    assert b"touched" not in patch
    assert b"# +++ /tmp/note\n" in patch
    assert sorted(notes.splitlines()) == [
        "Left out, as empty folders: hollow",
        "Left out, as git's own: .git/config",
        "Left out, as named pipes: pipe",
        "Left out, as only permissions changed that git does not record: closed",
        "Not kept, as too large: huge",
    ]


def test_the_stat_has_a_line_for_each_file(busy):
    lines = stat_of(*busy)
    assert {"changed +1 -1 edited", "deleted +0 -1 gone/deep/x", "changed binary blob"} <= set(lines)
    assert {r"new +1 -0 \xff\xfe", r"new +1 -0 new\nline", "new +3 -0 looks.patch"} <= set(lines)
    assert lines[-1] == "new +2 -0 /tmp/note"


def test_on_a_terminal_the_students_text_stays_text(busy):
    project, run = busy
    with on_a_terminal(project, "diff", run) as (terminal, _):
        shown = terminal.expect("Not kept")
    assert "\x1b" not in shown
    assert r"+\x1b[2Jb\r" in shown


def test_files_writes_what_changed_and_says_what_it_left_out(busy, tmp_path):
    project, run = busy
    said = project.chalk("files", run, "--out", tmp_path / "new/out").stderr
    before = tree(made_by(tmp_path / "by hand", BEFORE))
    after = tree(made_by(tmp_path / "by hand", WORK))
    changed = {name: each for name, each in after.items() if each != before.get(name) and "link" not in name}
    others = {"closed": before["closed"], "_outside/tmp/note": (b"@@ -1 +1 @@\nelsewhere\n", False)}
    assert tree(tmp_path / "new/out") == changed | others
    assert "as links: becomes_link, link\n" in said
    assert "Deleted by the student: becomes_folder, deleted, gone/deep/x, was_folder/y\n" in said
    assert "not an empty folder" in project.chalk("files", run, "--out", tmp_path / "new", status=2).stderr


def test_each_step_has_its_own_changes(project):
    project.task("steps = [Step('One.', lambda _: 1, 'echo 1 > a'), Step('Two.', lambda _: 1, 'mv a b')]")
    first, _ = project.run("--backend", "local", "-n", 2)
    assert stat_of(project, first["dir"], "--step", 1) == ["new +1 -0 a"]
    assert stat_of(project, first["dir"]) == ["new +1 -0 b"]
    assert "is a batch" in project.chalk("diff", Path(first["dir"]).parent, status=2).stderr


def test_roots_part_never_shows(project, backend, tmp_path):
    project.write("root_data/secret_given", "secret")
    setup = "umask 077; echo secret | tee secret_replaced secret_deleted secret_moved; mkdir secret_folder"
    judge = """
def leave(self, attempt):
    self.secret_attribute = "secret"
    os.unlink("/root_data/secret_given")
    os.system("echo secret | tee /root_data/secret_new secret_folder/inside; umask 077; echo secret > /tmp/secret")
    return 1

@property
def steps(self):
    work = "rm -f secret_replaced secret_deleted; echo mine | tee secret_replaced answer; mv secret_moved secret_here"
    return [Step("One.", self.leave, "true"), Step("Two.", lambda _: 1, work)]
"""
    (run,) = with_setup(project, setup, judge).run("--backend", backend)
    assert run["score"] == 1
    said = project.chalk("diff", run["dir"])
    assert "+mine" in said.stdout
    assert "secret" not in said.stdout
    assert said.stderr == ""
    assert project.chalk("files", run["dir"], "--out", tmp_path / "out").stderr == ""
    assert os.listdir(tmp_path / "out") == ["answer"]


def test_built_files_are_compared_with_no_sandbox(project):
    before = "mkdir -p lib/deep moved; seq 9 > lib/a; echo b > lib/b; echo c > lib/deep/c; echo d > moved/d"
    work = "echo 10 >> lib/a; rm -r lib/b lib/deep; echo e > lib/e; cp -r moved there; rm -r moved"
    run = run_with(project.task(f"build_cmd = {before!r}"), work)
    assert check_the_patch(project, run, before, work)[1] == ""


def test_data_that_was_too_large_to_keep_is_read_from_a_fresh_sandbox(project):
    project.task().write("student_data/large", "line\n" * 250_000)
    run = run_with(project, "echo line > large", env={"CHALK_KEEP_SIZE": "1m"})
    assert stat_of(project, run) == ["changed +0 -249999 large"]


def test_an_images_files_are_read_from_a_fresh_sandbox_or_else_shown_whole(project, backend):
    before = "mkdir -p src/old keep; seq 9 > src/a; echo b > src/b; echo c > src/old/c; echo k > keep/k; echo t > t"
    work = "echo 10 >> src/a; rm -r src/b src/old; echo new > keep/new; touch t"
    samples.write(project, samples.job("true", "true", f"RUN {before}\n"), "tasks/imported/")
    run = run_with(project, work, "tasks", backend=backend)
    patch, notes = check_the_patch(project, run, before, work)
    assert b"\n 9\n+10\n" in patch
    assert len(notes.splitlines()) == 1
    assert project.chalk("shell", run, "-c", "pwd; id -u; ls src").stdout == "/app\n0\na\n"

    shutil.rmtree(project.root / "tasks")
    said = project.chalk("diff", run)
    assert "\n+9\n+10\n" in said.stdout
    assert "Shown whole, as it is not known what was there before: keep/new, src/a, t\n" in said.stderr


def test_an_images_private_files_never_show(project, tmp_path):
    made = "mkdir -p /app/deep; chown -R 1000 /app; cd /app; umask 077; touch secret deep/secret deep/secret2"
    project.task("workdir = '/app'").write("Dockerfile", f"FROM {BASE_IMAGE}\nRUN {made}\n")
    run = run_with(project, "rm -f secret deep/*; echo mine | tee deep/secret answer.txt", backend="docker")
    assert stat_of(project, run) == ["new +1 -0 answer.txt"]
    assert "secret" not in project.chalk("files", run, "--out", tmp_path / "out").stderr
    assert os.listdir(tmp_path / "out") == ["answer.txt"]


def test_repetitive_and_much_linked_files_stay_bounded(project, tmp_path):
    noise = "head -c 1500000 /dev/urandom | tr '\\0-\\377' '[a*128][b*]' | fold -w1 > noise"
    work = f"{noise}; truncate -s 100M zeros; for n in $(seq 1000); do ln zeros zeros$n; done"
    run = run_with(with_setup(project, noise), work)
    said = project.chalk("diff", run, "--stat")
    assert said.stdout.split()[::2] == ["changed", "noise"]
    assert "and 991 more" in said.stderr
    assert "further copies" in project.chalk("files", run, "--out", tmp_path / "out").stderr
    assert len(os.listdir(tmp_path / "out")) == 4
    shutil.rmtree(tmp_path / "out")


def forged(busy, folder, *entries):
    """A copy of the busy run, whose student seems to have left `entries`."""
    run = shutil.copytree(busy[1].parent, folder / "batch") / busy[1].name
    work = snapshots.KeptWork.read(run)
    work.turns[0].files = snapshots.Layer()
    work.turns[0].files.add_page(snapshots.ContentStore.beside(run), entries)
    work.write(run)
    return run


ODD = hashlib.sha256(b"odd\n").hexdigest()


def file_at(path, **fields):
    return snapshots.Entry(path, "file", 0o644, size=4, content=ODD, is_new=True)._replace(**fields)


@pytest.mark.parametrize(
    "entries",
    [
        [file_at("/workdir/../../escaped")],
        [file_at("/workdir/device", kind="device")],
        [file_at("/workdir/a", content="../../etc/passwd")],
        [file_at("/workdir/a", size=1 << 60)],
        [file_at("/workdir/a", content="0" * 64)],
        [file_at("/workdir/\ud800")],
        [file_at("/workdir/a"), file_at("/workdir/a/b")],
        [file_at("/workdir/a", kind="link", content=".."), file_at("/workdir/a/escaped")],
    ],
    ids=["dots", "device", "digest", "size", "missing", "name", "below a file", "below a link"],
)
def test_hostile_stored_work_is_a_clear_error(busy, tmp_path, entries):
    run = forged(busy, tmp_path, *entries)
    assert "damaged" in busy[0].chalk("diff", run, status=1).stderr
    assert "damaged" in busy[0].chalk("files", run, "--out", tmp_path / "out", status=1).stderr
    assert os.listdir(tmp_path) == ["batch"]


def test_no_setuid_bit_or_hard_link_is_written_and_no_damaged_content_stays(busy, tmp_path):
    run = forged(busy, tmp_path, file_at("/workdir/a", mode=0o6777, same_as="/etc/passwd"))
    busy[0].chalk("files", run, "--out", tmp_path / "out")
    info = (tmp_path / "out/a").stat()
    assert (stat.S_IMODE(info.st_mode), info.st_nlink) == (0o755, 1)
    (run.parent / ".work" / ODD).write_text("bad\n")
    assert "damaged" in busy[0].chalk("files", run, "--out", tmp_path / "again", status=1).stderr
    assert os.listdir(tmp_path / "again") == []


@pytest.mark.parametrize("name", ["result.json", "work.json"])
def test_a_damaged_record_is_a_clear_error(busy, tmp_path, name):
    run = forged(busy, tmp_path)
    (run / name).write_text("[]")
    assert "damaged" in busy[0].chalk("diff", run, status=1).stderr


def test_ctrl_c_after_the_fresh_sandbox_is_no_traceback(project):
    project.task().write("student_data/large", "line\n" * 250_000)
    run = run_with(project, "rm large", env={"CHALK_KEEP_SIZE": "1m"})
    with project.start("diff", run) as process:
        assert process.stdout.readline() == "diff --git a/large b/large\n"
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + signal.SIGINT


def test_pythons_caches_are_named_and_not_shown(project):
    run = run_with(project.task(), "echo 'x = 1' > mine.py; python -c 'import mine'")
    said = project.chalk("diff", run)
    assert "+x = 1" in said.stdout
    assert "__pycache__" not in said.stdout
    assert "Python's caches: __pycache__/mine" in said.stderr
