"""Two sound tasks, which the gallery spoils in one way at a time."""

from chalk import Step, Task
from chalk.judges import hidden_cases

ADD_UP = "awk -F, 'NR > 1 { t += $2 } END { print t }' manifest.csv"


class Harbour(Task):
    student_data, root_data = "harbour/student", "harbour/root"
    instructions = "How many tonnes does manifest.csv list in all? Write the number to ledger/berth.out."
    solution = f"mkdir -p ledger; {ADD_UP} > ledger/berth.out"
    keep_alive = False

    @property
    def steps(self):
        return [Step(self.instructions, self.judge, self.solution, self.keep_alive)]

    def judge(self, attempt):
        return attempt.read_text("ledger/berth.out").strip() == "4248"


class Kitchen(Harbour):
    student_data, root_data = "kitchen/student", "kitchen/root"
    instructions = "`scale` in portions.py gives less food for more guests. Fix it."
    solution = "sed -i 's|serves // guests|guests // serves|' portions.py"
    judge = hidden_cases({"scale(150, 2, 8)": 600, "scale(90, 3, 1)": 30}, imports="from portions import scale")
