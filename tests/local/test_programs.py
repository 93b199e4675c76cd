"""The machine's own programs find on `local` the files that they would find in a container."""

from pathlib import Path

import pytest

from chalk_sandbox_local.warm import sysfs

SMALL = "resources = Resources(memory_mb=512, disk_mb=256, processes=200)"


@pytest.fixture
def student(local, project):
    return local.seat(project.task(SMALL))


def test_lscpu_counts_the_cores_and_no_device_or_serial_number_shows(student):
    assert int(student.bash("lscpu --parse=cpu | grep -c '^[0-9]'")) >= 1
    assert student.bash("echo /sys/* /sys/devices/*") == "/sys/devices /sys/fs /sys/kernel /sys/devices/system\n"


def test_git_commits(student):
    assert student.bash("git init -q . && git commit -qm One --allow-empty && git log --format=%an") == "student\n"


def test_pip_installs_into_the_students_venv(student):
    wheel = """
        cd /tmp && mkdir one-1.dist-info && touch one.py one-1.dist-info/RECORD
        printf 'Metadata-Version: 2.1\\nName: one\\nVersion: 1\\n' > one-1.dist-info/METADATA
        printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' > one-1.dist-info/WHEEL
        python -m zipfile -c one-1-py3-none-any.whl one.py one-1.dist-info
    """
    student.bash(wheel)
    assert "Successfully installed" in student.bash("cd /workdir && python -m pip install --no-index /tmp/*.whl")
    assert "Location: /workdir/.venv/" in student.bash("pip show one")


def test_setup_can_become_another_user_and_the_student_cannot(local, project):
    student = local.seat(project.task("def setup(self): os.system('su nobody -s /bin/sh -c \"id -u\" > who')"))
    assert student.bash("cat who") == "65534\n"
    assert "uid=0" not in student.bash("su -c id")


def test_man_finds_a_page(student):
    page = "mkdir -p pages/man1 && printf '.TH ONE 1\\n.SH NAME\\none - a page\\n' > pages/man1/one.1"
    assert "one - a page" in student.bash(f"{page} && man -M pages one")


def test_maven_starts_without_the_hosts_settings(student):
    assert "Apache Maven" in student.bash("mvn --version")
    assert "settings.xml" not in student.bash("ls /etc/maven")


def test_postgres_serves_its_usual_socket(student):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    start = f"{programs}/initdb -A trust -N db >log && {programs}/pg_ctl -D db -l log start >/dev/null"
    assert student.bash(f"{start} && psql -d postgres -Atc 'select 6 * 7'") == "42\n"


def test_cgroups_show_the_sandboxs_own_limits_and_nothing_of_its_neighbours(local, project, student):
    local.seat(project)
    assert student.bash("find /sys/fs/cgroup -name pids.max | xargs cat") == "200\n"
    assert student.bash("find /sys/fs/cgroup -mindepth 2 -type d; echo end") == "end\n"
    options = student.bash("awk '$2 ~ \"^/sys\" { print substr($4, 1, 2) }' /proc/mounts").split()
    assert set(options) == {"ro"}


def test_java_sizes_its_heap_by_the_sandboxs_memory(student):
    heap = student.bash("java -XX:+PrintFlagsFinal -version 2>&1 | awk '$2 == \"MaxHeapSize\" { print $4 }'")
    assert int(heap) == ((512 + 256) << 20) // 4


@pytest.mark.parametrize(("entered", "mounted"), [("/user/chalk-1", [("cgroup2", "/sys/fs/cgroup")]), ("/user", [])])
def test_cgroup_v2_is_mounted_only_if_the_sandbox_has_its_own(monkeypatch, entered, mounted):
    calls = []
    monkeypatch.setattr(sysfs.linux, "mount", lambda kind, target, flags: calls.append((kind, target)))
    sysfs.show_limits({"": "/user"}, {"": entered})
    assert calls == mounted
