"""What is particular to the embedded backend."""

import json
import os
import subprocess
import sys
from pathlib import Path

from support import REPOSITORY
from support.users import as_ordinary_user, ordinary

from chalk.testing import Classroom, Project
from chalk_sandbox_local import hierarchy


def test_no_id_inside_is_the_hosts_root(local, project):
    lines = local.seat(project.task()).bash("stat -c %u /usr/bin/env; cat /proc/self/[ug]id_map").splitlines()
    assert lines[0] == "65534"
    assert os.getuid() or all(line.split()[1] != "0" for line in lines[1:])


def test_only_the_systems_folders_and_an_allow_list_of_etc_show(local, project):
    student = local.seat(project.task())
    assert student.bash("ls -A /home /opt /srv /mnt /run/* | grep -v -e : -e '^$'; echo end") == "end\n"
    assert not {"shadow", "ssh", "machine-id", "resolv.conf", "pip.conf"} & set(student.bash("ls /etc").split())
    assert student.bash("cut -d: -f1 /etc/passwd; hostname").split() == ["student", "root", "nobody", "chalk"]
    assert student.bash("awk 'BEGIN { print 1 }'") == "1\n"  # through /etc/alternatives


def test_a_toolchain_shows_and_a_project_inside_it_is_masked(tmp_path):
    shown = Project(tmp_path / "toolchain")
    shown.write("bin/greet", "#!/bin/sh\necho hello").chmod(0o755)
    project = Project(shown.root / "project").task()
    project.write("root_data/key", "secret")
    room = Classroom(tmp_path, backend="local", toolchains=[str(shown.root), sys.prefix])
    try:
        student = room.seat(project)
        assert student.bash("greet") == "hello\n"
        assert "secret" not in student.bash(f"cat {project.root}/root_data/key")
        assert "fastmcp" not in student.bash(f"ls {sys.prefix}/lib/*/site-packages/")
        assert "Read-only" in student.bash(f"touch {shown.root}/x")
    finally:
        room.close()


def test_the_tools_are_imported_before_the_fork(project):
    project.task("def judge(self, attempt): return 'chalk.tools.bash' in __import__('sys').modules")
    assert [result["score"] for result in project.run("--agent", "none")] == [1]


def test_the_student_is_handed_folders_of_any_depth(local, project):
    student = local.seat(project.task("def setup(self): os.system('mkdir -p ' + 'a/' * 1200)"))
    assert student.bash("find a -user student | wc -l") == "1200\n"


def test_an_ordinary_user_runs_the_demo(project):
    results = map(json.loads, ordinary(project).chalk("demo", "--json", "--backend", "local").stdout.splitlines())
    assert [result["score"] for result in results] == [1, 0, 0]


def test_the_contract_holds_for_an_ordinary_user(tmp_path):
    tests = ["core/test_contracts.py::TestBackends", "core/test_neighbours.py"]
    suite = [*(f"{REPOSITORY}/tests/{name}" for name in tests), f"--basetemp={tmp_path}/inner"]
    command = [*as_ordinary_user(tmp_path), sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *suite]
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(command, env=env | {"TEST_BACKENDS": "local"}, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:]


def test_a_user_with_no_subordinate_ids_gets_the_remedy_and_no_run(project):
    ordinary(project.task(), subordinate_ids=False)
    assert "usermod --add-subuids" in project.chalk("run", "--backend", "local", status=1).stderr


def test_cgroup_v2_uses_the_nearest_writable_ancestor_that_limits_its_children(tmp_path):
    top = tmp_path / "cgroup"
    for folder, enabled in (("", "cpu memory pids"), ("user", "cpu memory pids"), ("user/terminal", "")):
        (top / folder).mkdir()
        (top / folder / "cgroup.subtree_control").write_text(enabled)
        (top / folder / "cgroup.procs").touch()
    (tmp_path / "self").mkdir()
    (tmp_path / "self/cgroup").write_text("0::/user/terminal\n")
    (tmp_path / "self/mountinfo").write_text(f"30 23 0:26 / {top} rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n")
    assert hierarchy.find_parents(tmp_path / "self") == dict.fromkeys(("memory", "pids", "cpu"), str(top / "user"))


def test_cleanup_removes_a_dead_commands_cgroups_and_spares_a_live_ones(project):
    with subprocess.Popen(["true"]) as dead:
        pass
    parent = Path(hierarchy.find_parents()["pids"])
    left, live = (parent / f"{hierarchy.prefix(project.root)}{pid}-0" for pid in (dead.pid, os.getpid()))
    left.mkdir()
    live.mkdir()
    project.task().chalk("cleanup")
    assert (left.exists(), live.exists()) == (False, True)
    project.chalk("cleanup", "--all")
    assert not live.exists()


def test_cleanup_signals_nobody_for_a_process_of_another_pid_namespace(tmp_path, monkeypatch):
    def kill(pid, _):
        signalled.append(pid)
        procs.unlink(missing_ok=True)

    signalled = []
    procs = Project(tmp_path / "cgroup").write(f"{hierarchy.prefix(tmp_path)}1-0/cgroup.procs", "0\n77\n")
    monkeypatch.setattr(hierarchy, "find_parents", lambda: {"pids": str(procs.parents[1])})
    monkeypatch.setattr(os, "kill", kill)
    assert hierarchy.sweep(tmp_path, live=True) == [procs.parent.name]
    assert signalled == [77]


def test_the_warm_process_starts_before_the_tasks_are_loaded(project):
    project.task("""
        @classmethod
        def instances(cls):
            children = __import__("psutil").Process().children()
            return [{"id": len(children)}]
    """)
    (result,) = project.run("--backend=local")
    assert (result["task"], result["score"]) == ("example/1", 1)
