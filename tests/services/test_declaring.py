"""What is wrong with a declaration is said before any sandbox starts."""

import re
import subprocess
import sys

import pytest

from chalk import Service
from chalk.sdk import UsageError
from chalk.services import read_services


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ([Service(command="x")], "must give each service a name"),
        ({"db": "postgres:16"}, "The service db: it must be a chalk.Service"),
        ({"a b": Service(command="x")}, "cannot be named 'a b'"),
        ({"db\n": Service(command="x")}, "cannot be named"),
        ({"localhost": Service(command="x")}, "are taken"),
        ({"db": Service(port=1)}, "needs an `image`, a `dockerfile` or a `command`"),
        ({"db": Service(image="x")}, "needs a `port`"),
        ({"db": Service(image="x", dockerfile="y", port=1)}, "not both"),
        ({"db": Service(dockerfile="nowhere", port=1)}, "`dockerfile` must be the path of a file"),
        ({"db": Service(command=" ")}, "`command` must be"),
        ({"db": Service(command="x", port="80")}, "`port` must be a number from 1 to 65535"),
        ({"db": Service(command="x", port=[80, 65536])}, "`port` must be"),
        ({"db": Service(command="x", port=True)}, "`port` must be"),
        ({"db": Service(command="x", ready=True)}, "`ready` must be"),
        ({"db": Service(command="x", ready_seconds=0)}, "`ready_seconds` must be"),
        ({"db": Service(command="x", env={"A": None})}, "the variable A must be"),
        ({"db": Service(command="x", files="..")}, "`files` must be the path of a folder in"),
        ({"db": Service(command="x", resources={"cpus": 1})}, "`resources` are for"),
        ({"db": {"image": "x", "ports": [1]}}, "Did you mean 'port'?"),
        ({"a": Service(command="x", port=1), "b": Service(image="x", port=1)}, "both have the port 1"),
    ],
)
def test_a_bad_one_is_named(tmp_path, given, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        read_services(given, tmp_path)


def test_a_task_with_a_bad_one_does_not_load(project):
    project.task('services = {"db": "postgres:16"}')
    assert "The service db: it must be" in project.chalk("run", "--backend", "local", status=2).stderr


def test_a_task_may_have_its_own_use_for_the_name(local, project):
    project.task("""
        services = ["nginx", "sshd"]

        def judge(self, attempt):
            return "sshd" in self.services
    """)
    assert local.run(project).score == 1


def test_a_run_with_none_imports_none_of_their_code(project):
    project.task("def judge(self, attempt): return not {'chalk.proctor.daemons'} & sys.modules.keys()")
    command = [sys.executable, "-X", "importtime", "-m", "chalk", "run", "--backend", "local", "--json"]
    done = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True)
    assert '"score": 1' in done.stdout
    assert not re.search(r"chalk\.(jobs\.services|author\.service|protocol\.service_requests)", done.stderr)
