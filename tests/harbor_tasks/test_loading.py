import pytest
from harbor_tasks.samples import HELLO, script, write

from chalk import Resources
from chalk.sdk import Settings, UsageError, select_tasks

ALLOWLIST = '[environment]\nnetwork_mode = "allowlist"\nallowed_hosts = ["%s"]'


def load(project, files, *words, **settings):
    write(project, HELLO | files, "set/odd/")
    return select_tasks([str(project.root / "set"), *words], Settings.load(project.root, **settings))


def test_limits_and_resources(project):
    toml = '[agent]\ntimeout_sec = 90\n[environment]\ncpus = 1.5\nmemory = "2G"\nstorage_mb = 300\ngpus = 1'
    (task,) = load(project, {"task.toml": toml})
    assert (task.id, task.limits.seconds) == ("odd", 90)
    assert task.resources == Resources(cpus=1.5, memory_mb=2048, disk_mb=300, gpus=1)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"tests/.harborignore": "# Not this.\n/*.txt"}, ".harborignore that hides"),
        ({"task.toml": '[[environment.mcp_servers]]\nname = "a"'}, "mcp_servers.0 is wrong.*needs a url"),
        ({"task.toml": '[environment]\nos = "Windows"'}, "environment.os"),
        ({"task.toml": 'artifacts = [{source = "/a", service = "db"}]'}, "collecting from a Compose service"),
        ({"task.toml": 'artifacts = ["/app/../tests"]'}, "artifacts.0 is wrong"),
        ({"task.toml": '[agent]\ntimeout_sec = "long"'}, "agent.timeout_sec is wrong"),
        ({"instruction.md": "\n"}, "instruction.md is empty"),
        ({"task.toml": "[agent"}, "TOML"),
        ({"task.toml": '[[steps]]\nname = "a"'}, "no steps/a/instruction.md"),
        ({"task.toml": '[[steps]]\nname = "../../other"'}, "leads out"),
        ({"task.toml": '[verifier.env]\nMINE = "${PATH}"'}, "variable PATH.*pass_env"),
        ({"task.toml": "[environment]\nallow_internet = true"}, "asks for the internet.*--network task"),
        ({"task.toml": ALLOWLIST % "data.example"}, "asks to reach data.example"),
        ({"task.toml": ALLOWLIST % "10.0.0.1"}, "asks to reach 10.0.0.1. To consent, add them"),
        ({"tests/test.sh": script("apt-get update && apt-get -y install curl")}, "`apt-get -y install`, which needs"),
    ],
)
def test_refused_by_name_and_the_others_still_run(project, files, message):
    write(project, HELLO | {"tests/.harborignore": "__pycache__/\n\n"}, "set/download/sound/")
    with pytest.raises(UsageError, match=f"^odd: .*{message}"):
        load(project, files, agent="builtin")
    assert [task.id for task in load(project, files, "!odd")] == ["sound"]


def test_an_earlier_conversation_is_refused_for_a_student_that_would_need_it(project):
    assert load(project, {"trajectory.json": "{}"}, agent="solution")
    with pytest.raises(UsageError, match=r"trajectory\.json"):
        load(project, {}, agent="builtin")


def test_a_link_out_of_the_folder_is_refused(project):
    load(project, {})
    (link := project.root / "set/odd/instruction.md").unlink()
    link.symlink_to(project.write("private.txt", "mine"))
    with pytest.raises(UsageError, match="leads out"):
        select_tasks([str(link.parent)], Settings.load(project.root))


def test_terminal_bench_1_is_named(project):
    project.write("old/run-tests.sh", "")
    assert "harbor task migrate" in project.chalk("run", "old", status=2).stderr


def test_a_variable_is_read_only_with_consent(project, monkeypatch):
    monkeypatch.setenv("SHARED", "from the host")
    files = {"task.toml": '[environment.env]\nA = "${SHARED:-default}"'}
    assert load(project, files)[0].course.env == {"A": "default"}
    assert load(project, files, pass_env=["SHARED"])[0].course.env == {"A": "from the host"}


@pytest.mark.parametrize(
    ("toml", "settings", "granted"),
    [
        ("", {}, []),
        ("", {"allow": ["a.example"]}, ["a.example"]),
        ("[environment]\nallow_internet = false", {"allow": ["a.example"]}, []),
        ("[environment]\nallow_internet = true", {"harbor_offline": True}, []),
        ("", {"network": "task"}, ["*"]),
        ("[environment]\nallow_internet = false", {"network": "task"}, []),
        ("[environment]\nallow_internet = true", {"network": "none", "allow": ["a.example"]}, []),
        (ALLOWLIST % "a.example", {"network": "task"}, ["a.example"]),
        (ALLOWLIST % "data.a.example", {"allow": ["*.a.example", "b.example"]}, ["data.a.example"]),
    ],
)
def test_a_task_reaches_no_more_than_it_and_the_user_both_say(project, toml, settings, granted):
    (task,) = load(project, {"task.toml": toml}, **settings)
    assert task.course.narrow(Settings.load(project.root, **settings)).allow == granted
