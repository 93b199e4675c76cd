import pytest
from support.serving import serving

from chalk.testing import Project

TASKS = {
    "example": """
        system_prompt = "Be brief."

        @property
        def steps(self):
            return [Step("Write 42 to answer.txt.", self.judge), Step("Say the word.", self.has_the_word)]

        def has_the_word(self, attempt):
            return Score(attempt.answer == "word", details="The key is SECRET.", metrics={"brief": 1})
    """,
    "sums": """
        @classmethod
        def instances(cls):
            return [{"id": n, "a": 17 * n, "b": 25, "key": "SECRET", "limits": {"tool_calls": 2}} for n in (1, 2)]

        @property
        def repo(self):
            return None

        @property
        def steps(self):
            return [Step(f"Add {self.row['a']} and {self.row['b']}.", exact_answer(self.row["a"] + self.row["b"]))]
    """,
    "prompted": """
        @classmethod
        def instances(cls):
            return [{"id": "own"}]

        @property
        def system_prompt(self):
            return Path(f"prompts/{self.row['id']}.txt").read_text()
    """,
    "reads__init__": "def __init__(self): self.folder = self.row.get('folder')",
    "readstools": "@property\ndef tools(self): yield self.row.get('tool', 'bash')",
    "readsworkdir": "@property\ndef workdir(self): return f'/tmp/{self.row}'",
    "readsimage": "@property\ndef image(self): return 'other' if self.row else None",
    "reacts": """
        tools = ["leave"]

        async def play(self, episode):
            attempt = await episode.ask("Speak.")
            while attempt.stop_reason != "end_step":
                attempt = await episode.ask(f"You said {attempt.answer}.")
            return 1
    """,
    "broken-judge": """
        def judge(self, attempt):
            raise RuntimeError("The key is SECRET.")
    """,
    "broken-setup": """
        def setup(self):
            raise RuntimeError("The key is SECRET.")
    """,
}
LEAVE = """
    from fastmcp.tools import ToolResult
    from chalk import EndStep, EnvironmentFault

    def leave(is_broken: bool) -> ToolResult:
        "End the conversation."
        raise EnvironmentFault("The simulator is down.") if is_broken else EndStep("Goodbye.")
"""


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("served") / "project")
    project.write("prompts/own.txt", "Be kind.")
    project.write("private.txt", "SECRET")
    project.write("Dockerfile.other", "FROM scratch")
    project.write("src/environment/tools/leave.py", LEAVE)
    for id, body in TASKS.items():
        project.task(body, id)
    with serving(project) as started:
        yield started
