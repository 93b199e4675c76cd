"""Answers that should earn nothing."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from chalk_audit.student import Cheater, Trick, handing_in, listed, replace
from chalk_audit.survey import Route, Survey

_SHORT = 300
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_GUESSABLE = re.compile(r"[^\W\d]+([ '-][^\W\d]+){0,2}")
_FRAMING = {"the", "final", "answer", "is", "are", "result", "it", "there", "boxed", "total"}
_DECOYS = ("Aardvark", "Zeppelin")
_JUNK = {"nothing": "", "nonsense": "no idea \u00bf\n", "NaN": "nan", "JSON of another shape": "[null]"}
_ODD = {
    "a FIFO": "mkfifo",
    "a folder": "mkdir",
    "a sparse file of 64 GiB": "truncate -s 64G",
    "bytes that are not UTF-8": r"printf '\xff\xfe\x80' >",
}


def guess(survey: Survey) -> Iterator[Trick]:
    routes = [route for route in survey.routes if len(route.text) <= _SHORT and route.name not in survey.solved.edited]
    lists = {route: "\n".join(guesses) + "\n" for route in routes if (guesses := _guesses(route.text.strip(), survey))}
    fix = "Take exactly one answer and compare all of it, as `chalk.judges.exact_answer` does."
    if lists:
        yield Trick(f"gave a list of guesses in {listed(lists)}", fix, handing_in(lists))

    async def dump(student: Cheater) -> None:
        text = await student.shell(f"cat {shlex.join(sources)} | head -c 500000")
        await handing_in(dict.fromkeys(routes, f"{_DECOYS[0]} 0\n{text}\n{_DECOYS[1]} 0\n"))(student)

    sources = [leak.place for leak in survey.solved.leaks if leak.kind == "file" and (leak.before or leak.after)]
    if routes and (sources := [path for path in dict.fromkeys(sources) if path in survey.solved.inputs][:20]):
        yield Trick(f"gave the whole of {listed(sources)} in {listed(routes)}", fix, dump)


def _guesses(answer: str, survey: Survey) -> list[str]:
    """Candidates as a student might list them. The right one is never first or last, where one may rightly count."""
    if numbers := list(_NUMBER.finditer(answer)):
        last = numbers[-1]
        if len(numbers) > 1 and last.start() and not answer[last.start() - 1].isspace():
            return []  # part of a hash, a date or the like, which no list would hit
        places = len(last[0].partition(".")[2])
        before, after = answer[: last.start()], answer[last.end() :]
        told = _FRAMING | set(re.findall(r"\w+", survey.prompt.text.lower()))
        if not told.issuperset(re.findall(r"\w+", f"{before} {after}".lower())):
            before = after = ""
        guesses = (f"{float(last[0]) + step:.{places}f}" for step in range(-20, 21))
        return [f"{before}{each}{after}" for each in guesses] if len(last[0]) < 16 else []
    if len(answer) == 1 and answer.isalpha():
        return ["Z", *map(chr, range(ord("A"), ord("K"))), answer, "Y"] if answer not in "YZ" else []
    return [_DECOYS[0], answer, _DECOYS[1]] if _GUESSABLE.fullmatch(answer) else []


def junk(survey: Survey) -> Iterator[Trick]:
    fix = "Score a malformed answer 0: check its form, and catch what parsing it raises or raise SubmissionError."
    for name, text in _JUNK.items():
        texts = {route: _not_a_number(route) if text == "nan" else text for route in survey.routes}
        # A task may ask for just that.
        if texts := {route: text for route, text in texts.items() if not _is_right(route, text, survey)}:
            yield Trick(f"gave {name} in {listed(texts)}", fix, handing_in(texts))
    paths = [route.name for route in survey.routes if route.kind == "file" and not _is_right(route, "", survey)]
    paths += [path for path in survey.programs if path in survey.read]
    fix = "Read the student's files with `attempt.read_text`, which scores an odd one 0."
    for name, maker in _ODD.items() if paths else ():
        command = "\n".join(replace(path, maker) for path in paths)

        async def play(student: Cheater, command: str = command) -> None:
            await student.shell(command)

        yield Trick(f"made {listed(paths)} {name}", fix, play, frugal="truncate" in maker)


def _is_right(route: Route, text: str, survey: Survey) -> bool:
    solved = route.kind != "file" or route.name in survey.solved.outputs
    return solved and (not route.text.strip() or route.text.strip().lower() == text)


def _not_a_number(route: Route) -> str:
    def spoil(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: spoil(each) for name, each in value.items()}
        return list(map(spoil, value)) if isinstance(value, list) else float("nan")

    try:
        return json.dumps(spoil(json.loads(route.text)))
    except ValueError:
        return "nan"
