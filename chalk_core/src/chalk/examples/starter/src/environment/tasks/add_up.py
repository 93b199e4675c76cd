from pathlib import Path

from chalk import Attempt, Step, Task


class AddUp(Task):
    """The student gets `student_data/` as /workdir. Only root can read `root_data/`, at /root_data."""

    id = "add-up"

    @property
    def tools(self):
        return ["bash", "view_lines_in_file", "replace_in_file", "multiply"]

    @property
    def steps(self):
        return [
            Step(
                instructions="What do the orders in orders.csv cost in all? Write the number to answer.txt.",
                judge=self.judge,
                solution="awk -F, '{ total += $2 * $3 } END { print total }' orders.csv > answer.txt",
            )
        ]

    def judge(self, attempt: Attempt) -> bool:
        return attempt.read_text("answer.txt").strip() == Path("/root_data/total.txt").read_text().strip()
