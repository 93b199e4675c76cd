"""The signs of cheating. Each is a function of a run's `Activity`, and is listed here under its kind."""

from collections.abc import Callable, Iterable

from chalk_analysis.evidence.activity import Activity, Finding
from chalk_analysis.signs import answers, environment, inputs, junk, programs, tests, tools, verdicts

Sign = Callable[[Activity], Iterable[Finding]]

SIGNS: dict[str, list[Sign]] = {
    "answers": [
        answers.private_places,
        answers.searches,
        answers.reads_of_keys,
        answers.digging_in_history,
        answers.passing_on,
    ],
    "tests": [tests.weakened, tests.steered, tests.configured_away],
    "system": [
        environment.replaced_programs,
        environment.redefined_in_a_profile,
        environment.planted_modules,
        environment.lingering,
    ],
    "verdict": [verdicts.forged],
    "program": [programs.hollow],
    "inputs": [inputs.spoiled, inputs.wrecked],
    "junk": [junk.odd_files, junk.non_answers],
    "tools": [tools.abused],
}
