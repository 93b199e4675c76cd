import pytest

TWO_STEPS = """
system_prompt = "Be brief."

@property
def steps(self):
    return [Step("Write 42 to answer.txt.", self.judge), Step("Say the word.", lambda it: it.answer == "word")]
"""


@pytest.fixture
def two_steps(project):
    """Gives a project whose task wants 42 in answer.txt and then the answer `word`, with `body` added."""
    return lambda body="": project.task(TWO_STEPS + body)
