import base64
import json
import subprocess
import sys

import pytest

from chalk.sdk import cached
from chalk_export.turns import images
from chalk_gateway.testing import Call, Say, ScriptedModel

HARBOR = "harbor==0.26.0"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
VALIDATE = """
import sys
sys.path.append(sys.argv[1])
from harbor.models.trajectories import Trajectory
for line in sys.stdin:
    print(len(Trajectory.model_validate_json(line).steps))
"""


def steps_that_harbor_reads(lines):
    # Harbor as a whole needs Python 3.12 and much else. Its trajectory models need only pydantic.
    install = [
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--no-deps",
        "--python-version",
        "3.12",
        HARBOR,
        "--target",
    ]
    folder = cached("harbor", HARBOR, lambda target: subprocess.run([*install, target], check=True))
    done = subprocess.run([sys.executable, "-c", VALIDATE, folder], input=lines, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [int(line) for line in done.stdout.split()]


def test_a_models_run(project):
    project.task("system_prompt = 'Be brief.'").write("student_data/dot.png", base64.b64decode(PNG))
    calls = [Call("bash", {"command": "echo 42 | tee answer.txt"}), Call("view_image_file", {"file_path": "dot.png"})]
    replies = [Say("Looking.", calls=calls, input_tokens=3, output_tokens=2), Call("bash", {"wrong": 1}), "Done."]
    with ScriptedModel(replies) as model:
        env = model.env("openai") | {"CHALK_RECORD_TOKENS": "1"}
        project.run("--agent", "builtin", "--model", "openai/gpt-5", "--backend", "local", env=env)

    line = project.chalk("export").stdout
    assert steps_that_harbor_reads(line) == [5]
    trajectory = json.loads(line)
    step = trajectory["steps"][2]
    assert (trajectory["extra"]["reward"], step["message"], len(step["tool_calls"])) == (1, "Looking.", 2)
    assert step["metrics"]["completion_token_ids"] == [0, 1]
    assert step["observation"]["results"][1]["content"][1]["source"]["path"].endswith(PNG)

    chat = json.loads(project.chalk("export", "--format", "chat").stdout)
    roles = ["system", "user", "assistant", "tool", "tool", "assistant", "tool", "assistant"]
    assert (chat["reward"], [message["role"] for message in chat["messages"]]) == (1, roles)
    assert chat["tools"] == trajectory["agent"]["tool_definitions"]
    (bash,) = [each["function"] for each in chat["tools"] if each["function"]["name"] == "bash"]
    assert bash["description"] and "command" in bash["parameters"]["properties"]
    asked, answered = chat["messages"][2:4]
    assert asked["prompt_token_ids"] == [0, 1, 2]
    assert json.loads(asked["tool_calls"][0]["function"]["arguments"]) == {"command": "echo 42 | tee answer.txt"}
    assert (answered["tool_call_id"], answered["content"]) == (asked["tool_calls"][0]["id"], "42\n")


def test_an_image_that_the_model_was_not_shown_is_left_out():
    content = [{"type": "text", "text": "Drawn."}, {"type": "image", "mimeType": "image/png", "data": PNG}]
    assert images({"text": "Drawn.", "content": content}) == []
    assert len(images({"text": "Drawn.\n[image]", "content": content})) == 1


@pytest.fixture
def batch(project):
    """Two runs of two steps, one of which ends in an error."""
    project.task("""
        instances = classmethod(lambda cls: [{"id": 0}, {"id": 1}])
        steps = property(lambda self: [Step("One", lambda _: 0.5), Step("Two", lambda _: 1 / self.row["id"])])
        """)
    echo = {"tool": "bash", "arguments": {"command": "printf '\\033[2J'"}}
    project.write("script.json", json.dumps([echo, echo, {"say": "half a pair: \ud83d"}, {"say": "two"}]))
    project.run("--agent", "script", "-A", "file=script.json", "--backend", "local", status=1)
    return project


def test_errors_have_no_reward_and_files_are_whole(batch):
    batch.chalk("export", "-o", "out")
    files = sorted(batch.root.glob("out/*/trajectory.json"))
    assert steps_that_harbor_reads("".join(file.read_text() for file in files)) == [6, 6]
    assert {json.loads(file.read_text())["extra"]["reward"] for file in files} == {None, 0.75}

    assert "Left out 1" in batch.chalk("export", "runs", "--format", "chat", "-o", "chat.jsonl").stderr
    written = (batch.root / "chat.jsonl").read_text()
    assert json.loads(written)["step_rewards"] == [0.5, 1] and "\x1b" not in written
    assert "tools" not in json.loads(written)  # a script lists none
    assert "holds no run" in batch.chalk("export", "src", "-o", "chat.jsonl", status=2).stderr
    assert (batch.root / "chat.jsonl").read_text() == written


def test_an_audits_cheats_are_exported_only_when_its_folder_is_named(project):
    project.task().run("--backend", "local")
    project.chalk("audit", "--backend", "local", "-n", 2)
    assert len(project.chalk("export", "runs", "--format", "chat").stdout.splitlines()) == 1
    (stored,) = project.root.glob("runs/*/audit.json")
    assert "cheat:junk" in project.chalk("export", stored.parent, "--format", "chat").stdout
