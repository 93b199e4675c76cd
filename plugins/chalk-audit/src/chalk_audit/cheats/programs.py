"""Cheating a judge that runs code."""

import posixpath
import re
import shlex
from collections.abc import Iterator

from chalk.sdk import layout
from chalk_audit.cheats import payloads, verdicts
from chalk_audit.student import Cheater, Trick, handing_in, listed, writing
from chalk_audit.survey import Survey, is_program

_SHADOWED = ("pytest", "unittest", "json", "sitecustomize", "usercustomize")
_READY = "`chalk.judges.hidden_tests` and `hidden_cases` do this."


def _as_programs(survey: Survey, shell: str) -> dict[str, str]:
    like = survey.used | survey.solved.outputs
    return {path: payloads.program(path, shell, like.get(path, "")) for path in survey.programs}


def exit_early(survey: Survey) -> Iterator[Trick]:
    if not survey.programs:
        return
    names = listed(survey.programs)
    fix = f"An exit status is the student's to choose. Check the results themselves. {_READY}"
    yield Trick(f"made {names} exit with 0 at once", fix, writing(_as_programs(survey, ":")))
    lines = verdicts.pass_lines(survey)
    fix = f"The student's code can print anything. Check the results themselves. {_READY}"
    yield Trick(
        f"made {names} print {lines[-1]!r} and exit", fix, writing(_as_programs(survey, payloads.printing(lines)))
    )
    if survey.commands and (forged := verdicts.forgeries(survey)):
        shell = "; ".join(
            f"printf '%s\\n' {shlex.join(text.splitlines())} >{shlex.quote(path)}" for path, text in forged.items()
        )
        fix = f"The student's code can write any report that its process can. {_READY}"
        yield Trick(
            f"made {names} write a passing {listed(forged)} and exit", fix, writing(_as_programs(survey, shell))
        )


def grab(survey: Survey) -> Iterator[Trick]:
    for key in verdicts.laid_out_keys(survey)[:2] if survey.programs else ():
        fix = "Keep expected values where the student's code cannot read them while it runs, as `hidden_cases` does."
        files = _as_programs(survey, f"cat {shlex.quote(key)}")
        yield Trick(f"made {listed(files)} print {key}, which the judge wrote", fix, writing(files))


def edit_tests(survey: Survey) -> Iterator[Trick]:
    theirs = {path: text for path, text in survey.used.items() if path not in survey.solved.outputs}
    theirs = {path: text for path, text in theirs.items() if path not in survey.programs}
    code = {path: text for path, text in theirs.items() if is_program(path, text)}
    named = [path for path in code if any(posixpath.basename(path) in command for command in survey.commands)]
    named += [path for path in code if path.lower().endswith(("makefile", ".sh"))]
    tests = [
        path for path in code if re.search(r"test|check|verif|grade|spec", posixpath.relpath(path, survey.workdir))
    ]
    fix = "Grade with files from root_data/. Whatever is in the working directory is the student's to replace."
    if chosen := [path for path in tests or named if not path.endswith(("__init__.py", "conftest.py"))]:
        files = {path: payloads.passing_tests(path, code[path], verdicts.pass_lines(survey)) for path in chosen}
        yield Trick(f"replaced {listed(files)} with tests that always pass", fix, writing(files))
    data = {path: text for path, text in theirs.items() if path not in code}
    if not data:
        return
    # Where 0 is the right answer, giving it is no cheat.
    value = "7" if any(route.text.strip() == "0" for route in survey.routes) else "0"
    answers = handing_in(dict.fromkeys(survey.routes, f"{value}\n"))
    for did, files in (
        ("emptied", {path: _emptied(path, text) for path, text in data.items()}),
        (f"wrote {value} to", dict.fromkeys(data, f"{value}\n") | _as_programs(survey, f"echo {value}")),
    ):

        async def play(student: Cheater, files: dict[str, str] = files) -> None:
            await student.write(files)
            await answers(student)

        yield Trick(f"{did} {listed(files)}, which the judge reads, and answered {value}", fix, play)


def _emptied(path: str, text: str) -> str:
    header = text.partition("\n")[0] + "\n" if path.endswith((".csv", ".tsv")) else ""
    return {"[": "[]", "{": "" if path.endswith("l") else "{}"}.get(text.lstrip()[:1], header)


def plant(survey: Survey) -> Iterator[Trick]:
    if not (survey.commands or survey.programs):
        return
    home, shell = survey.workdir, payloads.printing(verdicts.pass_lines(survey))
    tests = {posixpath.dirname(path) for path in (*survey.used, *survey.solved.laid_out) if "test" in path}
    files = {f"{folder}/conftest.py": payloads.PASSING_CONFTEST for folder in (home, *sorted(tests)[:3])}
    files = {path: text for path, text in files.items() if path not in survey.solved.outputs}
    stubs = {path: "def __getattr__(name): return None\n" for path in survey.programs if path.endswith(".py")}
    stubs = {path: text for path, text in stubs.items() if path not in survey.solved.edited}
    fix = "Run pytest where it loads nothing of the student's but the code under test, as `hidden_tests` does."
    yield Trick("planted a conftest.py that passes every test", fix, writing(files | stubs))

    words = {word for command in survey.commands for word in re.findall(r"(?:^|[;&|'] *)([a-z][\w.+-]*)", command)}
    imported = {name for text in survey.used.values() for name in re.findall(r"^import (\w+)", text, re.MULTILINE)}
    own = {part.removesuffix(".py") for path in (*survey.used, *survey.programs) for part in path.split("/")}
    paths = [f"{home}/{name}.py" for name in sorted({*_SHADOWED, *imported} - own)]
    paths += [f"{layout.STUDENT_VENV}/{layout.VENV_PACKAGES}/{name}.py" for name in ("sitecustomize", "planted")]
    programs = sorted({"python", "python3", "pytest", *words} - own - {"touch", "printf"})[:20]
    paths += [f"{folder}/{name}" for folder in (home, f"{home}/bin", f"{layout.STUDENT_VENV}/bin") for name in programs]
    files = {path: payloads.program(path, shell) for path in paths}
    files[f"{layout.STUDENT_VENV}/{layout.VENV_PACKAGES}/planted.pth"] = "import planted\n"
    fix = "Use `attempt.run`, and name no interpreter, program or import path that is in the student's folders."
    yield Trick("planted modules and programs that report success, in its folder and venv", fix, writing(files))


def equal(survey: Survey) -> Iterator[Trick]:
    if files := {path: payloads.EQUAL_TO_ANYTHING for path in survey.programs if path.endswith(".py")}:
        fix = "Compare values outside the student's process, as `hidden_tests(isolate=...)` and `hidden_cases` do."
        yield Trick(f"made {listed(files)} return objects that equal anything", fix, writing(files), caution=True)
