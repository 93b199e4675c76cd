"""A judge that asks a model. This half runs in the sandbox; `judging` is the host's."""

import math
from collections.abc import Callable, Mapping, Sequence

from chalk import Attempt, Score, SubmissionError

MAX_CHARACTERS = 200_000


def model_judge(
    criteria: Mapping[str, float] | Sequence[str],
    *,
    files: Sequence[str] = (),
    context: str = "",
    model: str | None = None,
) -> Callable[[Attempt], Score]:
    """The share of the criteria's weight that the student's last message and `files` meet.

    `context` tells the judge what it needs to know, such as the question or a reference answer. `model` is
    `PROVIDER/NAME`, and by default the setting `judge_model`.
    """
    if isinstance(criteria, str) or isinstance(files, str):
        raise TypeError("model_judge takes a list of criteria and a list of files, and not one string")
    weights = dict(criteria) if isinstance(criteria, Mapping) else dict.fromkeys(criteria, 1.0)
    if not weights or not all(0 < weight < math.inf for weight in weights.values()):
        raise ValueError("model_judge needs at least one criterion, and a weight above 0 for each")

    def judge(attempt: Attempt) -> Score:
        work = [("last message", attempt.answer), *((f"file {path}", attempt.read_text(path)) for path in files)]
        if sum(len(text) for _, text in work) > MAX_CHARACTERS:  # a part left out could hide anything
            raise SubmissionError(f"The work is longer than the {MAX_CHARACTERS} characters that the judge reads.")
        answer = attempt.ask_host("model_judge", criteria=list(weights), work=work, context=context, model=model)
        said = answer.get("ungradable")
        if said is not None:
            raise SubmissionError(f"The judge's model grades other work, but gave no verdict on this: {said}")
        details = [
            {"criterion": criterion, "weight": weight, **verdict}
            for (criterion, weight), verdict in zip(weights.items(), answer["verdicts"], strict=True)
        ]
        return Score(sum(each["weight"] for each in details if each["met"]) / sum(weights.values()), details)

    # Run as the task loads, so that a missing key costs no student's work.
    vars(judge)["check_host"] = lambda ask_host: ask_host("check_model_judge", model=model)
    return judge
