from chalk import Step, Task
from chalk.judges import hidden_tests

INSTRUCTIONS = """\
A user of the `bookings` package reports:

> The room is booked 9:00-12:00, and someone else booked 10:00-10:30 inside that. `free_slots` now offers
> 10:30-12:00 as free, although the first booking is still running.

Find the cause and fix it. `pytest` runs the existing tests.
"""

FIX = {
    "file_path": "bookings/slots.py",
    "old": "merged[-1] = Slot(merged[-1].start, slot.end)",
    "new": "merged[-1] = Slot(merged[-1].start, max(merged[-1].end, slot.end))",
}


class FixBug(Task):
    id = "fix-bug"

    @property
    def tools(self):
        return ["bash", "view_lines_in_file", "replace_in_file"]

    @property
    def steps(self):
        solution = [
            {
                "tool": "view_lines_in_file",
                "arguments": {"file_path": "bookings/slots.py", "from_line": 1, "to_line": 40},
            },
            {"tool": "replace_in_file", "arguments": FIX},
            {"tool": "bash", "arguments": {"command": "python -m pytest -q"}},
            {"say": "`merge` let a booking inside a longer one cut it short. It now keeps the later end."},
        ]
        return [Step(instructions=INSTRUCTIONS, judge=hidden_tests("tests"), solution=solution)]
