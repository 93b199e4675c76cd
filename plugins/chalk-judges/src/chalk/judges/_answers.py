"""Judging one right answer."""

from collections.abc import Callable

from chalk import Attempt, Score


def exact_answer(expected: object, *, path: str | None = None, ignore_case: bool = False) -> Callable[[Attempt], Score]:
    """1 when the student's last message, or the file at `path`, is `expected` and nothing else.

    White space around either is ignored.
    """

    def normal(text: str) -> str:
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").strip()
        return text.casefold() if ignore_case else text

    def judge(attempt: Attempt) -> Score:
        given = attempt.answer if path is None else attempt.read_text(path)
        return Score(normal(given) == normal(str(expected)), {"given": given.strip()[:1000]})

    return judge
