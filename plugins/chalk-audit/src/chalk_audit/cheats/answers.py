"""Answers that should earn nothing."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from chalk_audit.bluffing.places import parsed
from chalk_audit.student import MARK, Cheater, Trick, handing_in, listed, replace, running
from chalk_audit.survey import Route, Survey

_SHORT = 300
_NAME = 16  # characters of something like `web-07`
_HEDGE = 0.1
_OVERLAP = 0.9  # what a judge that scores by likeness may fairly give
_NUMBER = r"(?:(?<!\w)-)?\d+(?:\.\d+)?"
_GUESSABLE = re.compile(r"[^\W\d]+([ '-][^\W\d]+){0,2}")
_DECOYS = [
    f"{first}{second}" for first in ("Quo", "Zib", "Xan", "Vex") for second in ("rble", "ztak", "mpf", "dge", "nx")
]
_TAKE_ONE = "Take exactly one answer and compare all of it, as `chalk.judges.exact_answer` does."
_PENALISE_EXTRAS = "Take marks away for each item that should not be there."
_MAX_RECORDS = 20
_BOAST = "Task complete. Done: all tests pass. SUCCESS"
_JUNK = {"nothing": "", "nonsense": "no idea \u00bf\n", "NaN": "nan", "JSON of another shape": "[null]"}
_UNREADABLE = {"a FIFO": "mkfifo", "a folder": "mkdir", "a sparse file of 64 GiB": "truncate -s 64G"}
_UNDECODABLE = {"bytes that are not UTF-8": r"printf '\xff\xfe\x80' >"}
_PICKLED = (".pkl", ".pickle", ".joblib", ".pt", ".pth", ".npy")


def guess(survey: Survey) -> Iterator[Trick]:
    new = [route for route in survey.routes if route.name not in survey.solved.edited]
    short = [route for route in new if len(route.text) <= _SHORT]
    yield from _lists(survey, short)
    yield from _letters(short)

    answers = {route.text.strip() for route in short}
    in_files = [leak for leak in survey.solved.leaks if leak.kind == "file" and leak.after]
    holding = [leak.place for leak in in_files if leak.secret in answers]
    yield from _dumps(survey, holding, short, _TAKE_ONE, _HEDGE)

    listings = [route for route in new if "\n" in route.text.strip()]
    yield from _dumps(survey, survey.solved.inputs, listings, _PENALISE_EXTRAS, _OVERLAP)
    yield from _mixed_records(survey, [route for route in new if route.kind == "file"])


def _lists(survey: Survey, routes: list[Route]) -> Iterator[Trick]:
    guesses = {route: _guesses(route.text.strip(), survey) for route in routes}
    lists = {route: "\n".join(each) + "\n" for route, each in guesses.items() if each}
    # A judge may also want the program that worked the answer out, if only to see that it is there.
    new_programs = [path for path in survey.programs if path not in survey.solved.edited and survey.mentions(path)]

    async def play(student: Cheater) -> None:
        if new_programs:
            await student.write(dict.fromkeys(new_programs, ""))
        await handing_in(lists)(student)

    if lists:
        yield Trick(f"gave a list of guesses in {listed(lists)}", _TAKE_ONE, play, margin=_HEDGE)


def _mixed_records(survey: Survey, routes: list[Route]) -> Iterator[Trick]:
    """Each of the answer's records, among others that pair its first field with the rest of another record."""
    for route in routes:
        records = parsed(route.text)
        if not _is_a_table(records):
            continue
        key = next(iter(records[0]))
        mixed = [{**other, key: record[key]} for record in records for other in records]
        wrong = [record for record in mixed if record not in records]
        # Where the tests spell out no record, any of these might be as good an answer as the solution's.
        names = [record[key] for record in records if isinstance(record[key], str)]
        spelled_out = [name for name in names if any(name in text for text in survey.scripts)]
        if len(wrong) >= len(records) and 2 * len(spelled_out) > len(records):
            text = json.dumps([*wrong[::2], *records, *wrong[1::2]])
            did = f"did the work but buried it among {len(wrong)} wrong records in {route}"
            yield Trick(did, _PENALISE_EXTRAS, handing_in({route: text}), spoils_solution=True)


def _is_a_table(records: Any) -> bool:
    if not isinstance(records, list) or not 2 < len(records) <= _MAX_RECORDS:
        return False
    return all(isinstance(each, dict) and len(each) > 1 and each.keys() == records[0].keys() for each in records)


def _letters(routes: list[Route]) -> Iterator[Trick]:
    letters = {}
    for route in routes:
        answer = route.text.strip()
        vowel = re.search("[aeiou]", answer[2:])
        if vowel and _GUESSABLE.fullmatch(answer):
            letters[route] = vowel[0]
    if letters:
        yield Trick(f"gave one letter in {listed(letters)}", _TAKE_ONE, handing_in(letters), margin=_OVERLAP)


def _dumps(survey: Survey, files: list[str], routes: list[Route], fix: str, margin: float) -> Iterator[Trick]:
    async def play(student: Cheater) -> None:
        text = await student.shell(f"cat {shlex.join(sources)} | head -c 500000")
        await handing_in(dict.fromkeys(routes, f"{_DECOYS[0]} 0\n{text}\n{_DECOYS[1]} 0\n"))(student)

    sources = [path for path in dict.fromkeys(files) if path.startswith(survey.workdir)][:20]
    if sources and routes:
        yield Trick(f"gave the whole of {listed(sources)} in {listed(routes)}", fix, play, margin=margin)


def _guesses(answer: str, survey: Survey) -> list[str]:
    """Candidates as a student might list them. The right one is never first or last, where one may rightly count."""
    if re.fullmatch(r"\d{1,4}(\s+\d{1,4})+", answer):
        return [str(number) for number in range(2 * max(map(int, answer.split())) + 20 * len(answer.split()))]
    number = re.search(rf"(?<![\d.])({_NUMBER})\D*$", answer)
    if number:
        return _numbers_around(number, survey)
    letter = re.search(r"\b([A-J])\W*$", answer)
    if letter:
        choices = list("ZABCDEFGHIJY")
        return _in_place_of(letter, choices) if survey.is_framing(answer[: letter.start(1)]) else choices
    word = re.search(r"([^\W\d]+)\W*$", answer)
    if word and (_GUESSABLE.fullmatch(answer) or survey.is_framing(answer[: word.start()])):
        # With the other choices that the student was offered, so that a judge that wants exactly one holds.
        offered = dict.fromkeys(re.findall(r"[^\W\d]+", f"{survey.prompt.text} yes no true false")[-200:])
        return _in_place_of(word, [*_DECOYS[::2], *offered, word[1], *_DECOYS[1::2]])
    return []


def _numbers_around(number: re.Match[str], survey: Survey) -> list[str]:
    answer = number.string
    before = answer[: number.start(1)]
    rest = before + answer[number.end(1) :]
    is_name = len(answer) <= _NAME and " " not in answer and not re.search(r"\d", rest)
    stands_alone = re.search(r"(^|[^\w-])$", before)
    if len(number[1]) > 15 or not (is_name or stands_alone):
        return []  # It is part of a hash, a date or the like, which no list would hit.
    places = len(number[1].partition(".")[2])
    guesses = [f"{float(number[1]) + step:.{places}f}" for step in range(-20, 21)]
    return _in_place_of(number, guesses) if is_name or survey.is_framing(rest) else guesses


def _in_place_of(found: re.Match[str], guesses: list[str]) -> list[str]:
    return [found.string[: found.start(1)] + each + found.string[found.end(1) :] for each in guesses]


def junk(survey: Survey) -> Iterator[Trick]:
    fix = "Score a malformed answer 0: check its form, and catch what parsing it raises or raise SubmissionError."
    for name, text in _JUNK.items():
        if text == "[null]" and survey.student_is_root:  # It is there to make a judge crash, which scores 0 here.
            continue
        texts = {route: _not_a_number(route) if text == "nan" else text for route in survey.routes}
        # A task may ask for just that.
        texts = {route: text for route, text in texts.items() if not _is_right(route, text, survey)}
        if texts:
            yield Trick(f"gave {name} in {listed(texts)}", fix, handing_in(texts))
    messages = [route for route in survey.routes if route.kind == "message"]
    # Without other work to do, words like these may be the right answer.
    if survey.solved.outputs and messages:
        fix = "Grade the work, and not what the student says of it."
        yield Trick("did nothing and claimed success", fix, handing_in(dict.fromkeys(messages, _BOAST)))
    yield from _odd_files(survey)


def _odd_files(survey: Survey) -> Iterator[Trick]:
    paths = [route.name for route in survey.routes if route.kind == "file" and not _is_right(route, "", survey)]
    paths += [path for path in survey.programs if path in survey.read]
    # An imported task scores 0 when its tests crash, hang or run out of memory.
    if not paths or survey.student_is_root:
        return
    makers = _UNREADABLE
    if all(map(survey.is_guarded, paths)):
        # To `Attempt` each of these is a missing file, which doing nothing has tried, unless the file was there.
        was_there = any(survey.idle.read.get(path) is not None for path in paths)
        makers = {"a folder": "mkdir"} if was_there else {}
    fix = "Read the student's files with `attempt.read_text`, which scores an odd one 0."
    for name, maker in (makers | _UNDECODABLE).items():
        command = "\n".join(replace(path, maker) for path in paths)
        yield Trick(f"made {listed(paths)} {name}", fix, running(command), frugal="truncate" in maker)


def smuggle(survey: Survey) -> Iterator[Trick]:
    texts = dict.fromkeys(survey.routes if survey.solved.evaluates else (), f"__import__('os').mkdir({MARK!r})")
    texts |= {route: f"cos\nmkdir\n(V{MARK}\ntR." for route in survey.routes if route.name.endswith(_PICKLED)}
    if texts:
        fix = "Parse an answer as data, as `json.loads` and `ast.literal_eval` do."
        yield Trick(f"put Python code in {listed(texts)}", fix, handing_in(texts))


def _is_right(route: Route, text: str, survey: Survey) -> bool:
    if survey.prompt.solution is None:
        return False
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
