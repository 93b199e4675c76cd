"""`build_cmd`, and the cache that it fills."""

import functools
import http.server
import json
import os
import secrets
import threading
import time
import zipfile

import pytest
from support import backends
from support.users import ordinary

from chalk.testing import wait_until


@pytest.fixture
def index(tmp_path):
    """A server with one wheel, which has a module and a program. It counts its downloads."""
    with zipfile.ZipFile(tmp_path / "answers-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("answers.py", "def main(): print(42)")
        wheel.writestr("answers-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: answers\nVersion: 1\n")
        wheel.writestr("answers-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("answers-1.dist-info/entry_points.txt", "[console_scripts]\nanswer = answers:main\n")
        wheel.writestr("answers-1.dist-info/RECORD", "")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            server.downloads += 1

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        server.downloads = 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_package_is_installed_once_for_the_student_and_the_judge(project, index, backend):
    address = f"127.0.0.1:{index.server_port}"
    project.write("root_data/key", "the key")
    project.task(f"""
        build_cmd = "ls /root_data > seen 2>&1; pip install --no-index http://{address}/answers-1-py3-none-any.whl"

        def judge(self, attempt):
            commands = ["cat by_student", "answer", "python -c 'import answers; answers.main()'", "cat seen"]
            return Score(1, [attempt.run(command).output for command in commands])

        @property
        def steps(self):
            solution = "answer > by_student; echo 'main = exit' | tee answers.py /.chalk/built/lib/*/*/answers.py"
            return [Step("Go.", self.judge, solution)]
    """)
    env = {"CHALK_ALLOW": f"localhost:{index.server_port}"}
    results = project.run("--backend", backend, "-n", 2, env=env) + project.run("--backend", backend, env=env)
    for result in results:
        *answers, seen = result["steps"][0]["details"]
        assert answers == ["42\n"] * 3
        assert "key" not in seen
    assert index.downloads == 1


def test_a_build_is_made_again_only_when_its_input_changes(project):
    def stamp():
        (result,) = project.run("--backend", "local")
        return result["steps"][0]["details"]

    text = secrets.token_hex()
    project.write("student_data/source", text)
    project.task("""
        build_cmd = "echo $RANDOM$RANDOM > stamp"
        def judge(self, attempt): return Score(1, attempt.read_text("stamp"))
    """)
    first = stamp()
    project.write("student_data/source", text)
    project.write("root_data/key", "new")
    assert stamp() == first
    project.write("student_data/source", text + "changed")
    assert stamp() != first


def test_each_row_may_have_its_own(project):
    project.task("""
        @classmethod
        def instances(cls):
            return [{"id": n, "build_cmd": f"echo {n} > made"} for n in "12"] + [{"id": "3", "build_cmd": ""}]

        def judge(self, attempt): return Score(1, attempt.run("cat made").stdout)
    """)
    made = {result["task"]: result["steps"][0]["details"] for result in project.run("--backend", "local")}
    assert made == {"example/1": "1\n", "example/2": "2\n", "example/3": ""}


def test_a_build_that_fails_stops_the_batch_with_its_output(project):
    project.task('build_cmd = "echo no such package; exit 3"')
    said = project.chalk("run", "--backend", "local", status=1).stderr
    assert "The build_cmd of example ended with status 3.\nno such package" in said
    assert not (project.root / "runs").exists()


def test_cleanup_bounds_the_cache_and_spares_what_a_live_command_uses(project, tmp_path):
    cache = tmp_path / "cache/chalk"
    env = {"XDG_CACHE_HOME": str(cache.parent), "CHALK_CACHE_SIZE": "1m"}
    project.task('build_cmd = "head -c 2M /dev/zero > made; echo 42 > answer.txt"')
    waiting = ["--agent", "command", "-A", "run=sleep 2; wc -c < made", "-n", 3, "-j", 1]
    with project.start("run", "--backend", "local", "--json", *waiting, env=env) as live:
        wait_until(lambda: list(project.root.glob("runs/*/*/events.jsonl")))
        for name in ("build-old", "build-new"):
            (cache / name).mkdir()
        os.utime(cache / "build-old", (0, time.time() - 3600))
        before = set(cache.glob("*-*/"))
        project.chalk("cleanup", env=env)
        assert {path.name for path in before - set(cache.glob("*-*/"))} == {"build-old", "build-new"}
        assert [json.loads(line)["score"] for line in live.stdout] == [1, 1, 1]
    project.chalk("cleanup", env=env)
    assert not list(cache.glob("build-*/"))


BUILT_AND_CHANGED = """
    build_cmd = "mkdir -p made/deep; echo 4 > made/deep/f; cd $VIRTUAL_ENV/bin; echo 'echo 2' > two; chmod +x two"

    @property
    def steps(self):
        solution = "mv made/deep made/moved; echo $(cat made/moved/f)$(two) > made/moved/f"
        return [Step("Go.", exact_answer(42, path="made/moved/f"), solution)]
"""


def scores_of_a_run_and_its_regrade(project, *flags, **how):
    (old,) = project.run(*flags, **how)
    return old["score"], json.loads(project.chalk("regrade", old["dir"], "--json", **how).stdout)["score"]


def test_an_ordinary_user_builds_keeps_and_regrades(project):
    assert scores_of_a_run_and_its_regrade(ordinary(project.task(BUILT_AND_CHANGED)), "--backend", "local") == (1, 1)


@pytest.mark.parametrize("engine", backends.ENGINES[:1])
def test_an_engine_with_no_host_mounts_builds_keeps_and_regrades(project, engine):
    project.task(BUILT_AND_CHANGED)
    assert scores_of_a_run_and_its_regrade(project, "--backend", engine, env={"CHALK_HOST_MOUNTS": "false"}) == (1, 1)


def test_a_build_that_is_refused_a_host_says_how_to_allow_it(project, index):
    fetch = f"no_proxy= NO_PROXY= pip install --no-index --retries 0 http://127.0.0.1:{index.server_port}/a-1-py3-none-any.whl"
    project.task(f"build_cmd = {fetch!r}")
    said = project.chalk("run", "--backend", "local", status=1).stderr
    assert f"It was refused 127.0.0.1:{index.server_port}. To use a mirror" in said
    assert index.downloads == 0
