import pytest

from chalk import blocking


@pytest.fixture(autouse=True)
def no_backend_is_left():
    yield
    blocking.close()


@pytest.fixture
def two_steps(project):
    """The first step wants 42 in answer.txt, and the second the answer "word". Its judge fails on "break"."""
    return project.task("""
        system_prompt = "Be brief."
        tools = ["bash"]

        @property
        def steps(self):
            return [*super().steps, Step("Say the word.", self.judge_word)]

        def judge_word(self, attempt):
            return float("nan") if attempt.answer == "break" else attempt.answer == "word"
    """)
