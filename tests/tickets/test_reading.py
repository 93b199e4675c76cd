"""What is read from specs, answers, rubric output and changes, with no sandbox."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chalk.sdk import Reply, Settings, UsageError
from chalk.testing.transports import commit
from chalk_git.bundles import changes_between
from chalk_git.repository import Repository
from chalk_tickets import prompts
from chalk_tickets.dependencies import inputs_of, setup_as_run
from chalk_tickets.diagnosis import missing
from chalk_tickets.protection import Protection, changed_tests
from chalk_tickets.spec import Spec
from chalk_tickets.ticket import Tickets

DECOYS = [
    "```\n- [ ] no\n```",
    "~~~md\n- [ ] no\n```\n- [x] no\n~~~",
    "````\n```\n- [ ] no\n```\n````",
    "- ```\n  - [ ] no\n  ```",
    "<!--\n- [ ] no\n-->",
    "```inline``` is no fence",
    "- [x](a-link)",
    "Text with - [ ] in it",
    "",
]
item = st.tuples(
    st.sampled_from(DECOYS), st.sampled_from(["-", "*", "+", "1.", "12)", "  -", "\t*", "•"]), st.sampled_from(" xX")
)


@given(st.lists(item, min_size=1, max_size=6), st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["", "\ufeff"]))
def test_a_spec_however_it_is_saved(items, newline, bom):
    text = "".join(f"{bullet} [{mark}] Step é{n}\n{decoy}\n" for n, (decoy, bullet, mark) in enumerate(items))
    spec = Spec(content := (bom + text.replace("\n", newline)).encode())
    expected = [(f"Step é{n}", mark != " ") for n, (_, _, mark) in enumerate(items)]
    assert [(each.title, each.done) for each in spec.checkpoints] == expected
    if spec.first_open:
        ticked = spec.ticked(spec.first_open).content
        assert [pair for pair in zip(content, ticked, strict=True) if pair[0] != pair[1]] == [(ord(" "), ord("x"))]
        assert spec.says_the_same(ticked) and not spec.says_the_same(ticked + b"more")


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("- [ ] Do it (test: `make one`)", "make one"),
        ("- [ ] Do it\n\n  - Test: `` echo `x` ``\n", "echo `x`"),
        ("- [ ] Add a test: `test_one`", None),
        ("- [ ] Do it\n\ntest: `of the next section`", None),
    ],
)
def test_a_checkpoints_own_command(text, command):
    assert Spec(text.encode()).checkpoints[0].test_cmd == command


@pytest.mark.parametrize(
    ("content", "reason"), [("- [ ] a".encode("utf-16"), "UTF-8"), (b"x" * (2 << 20), "larger")], ids=["utf-16", "huge"]
)
def test_a_spec_that_is_refused(content, reason):
    with pytest.raises(UsageError, match=reason):
        Spec(content)


@pytest.mark.parametrize(
    ("answer", "findings"),
    [
        ("Approved.", []),
        ('{"findings": ["a is a stub"]}', ["a is a stub"]),
        ("- **Finding:** a is a stub", ["a is a stub"]),
        ('Here:\n```json\n{"findings": []}\n```', []),
        ("Findings: none\nFINDING: none\nLGTM", []),
        ("1. FINDING: one\nAPPROVED otherwise\n* **Finding**: two", ["one", "two"]),
        ("This is not approved", None),
        ("", None),
    ],
)
def test_reading_a_review(answer, findings):
    assert prompts.findings_in(Reply(answer)) == findings


def test_an_agent_that_repeats_its_prompt_reports_nothing():
    spec = Spec(b"- [ ] a")
    for prompt in (
        prompts.for_loop(prompts.Briefing("a", "true", "", "", "", [], "", "", [], [], ""), spec),
        prompts.for_review(spec, "", [], []),
        prompts.for_confirmation("a", "It is there.", spec),
        prompts.for_lesson("note", "why", ""),
    ):
        echo = Reply(f"{prompt.system}\n{prompt.text}")
        assert (prompts.blocker_in(echo), prompts.findings_in(echo), prompts.lesson_in(echo)) == (None, None, "")
        assert prompts.unfinished_in(echo) is None


@pytest.mark.parametrize(
    ("status", "output", "lacks"),
    [
        (127, "bash: line 1: cargo: command not found", "cargo"),
        (1, "sh: 1: jest: not found", "jest"),
        (2, "make: cc: No such file or directory\nmake: *** [Makefile:2: test] Error 127", "cc"),
        (127, "bash: line 1: .venv/bin/pytest: No such file or directory", ".venv/bin/pytest"),
        (1, "/usr/bin/python3: No module named pytest", "pytest"),
        (2, "E   ModuleNotFoundError: No module named 'numpy'", "numpy"),
        (2, "E   ModuleNotFoundError: No module named 'shop'", "shop"),
        (1, "Error: Cannot find module 'left-pad'", "left-pad"),
        (1, "a.c:1:10: fatal error: zlib.h: No such file or directory", "zlib.h"),
        (1, "AssertionError: 1 != 2", None),
        (2, "E   ModuleNotFoundError: No module named 'shop.unwritten'", None),
        (2, "E   ModuleNotFoundError: No module named 'basket'", None),
        (1, "Error: Cannot find module './unwritten'", None),
        (127, "bash: line 1: ./greet.sh: No such file or directory", None),
        (1, "bash: line 1: out.txt: No such file or directory", None),
        (1, "cat: out.txt: No such file or directory", None),
    ],
)
def test_cannot_run_or_merely_red(status, output, lacks):
    spec = Spec(b"- [ ] Write basket.py and greet.sh (test: `.venv/bin/pytest -k numpy`)")
    assert missing(status, output, spec, ["src/shop/__init__.py"], packages=True) == lacks


@pytest.mark.parametrize(
    ("setup_cmd", "more"),
    [
        ("pip install -e . pytest", []),
        ("python3 -m venv .venv && .venv/bin/pip install -q -e '.[test]'", []),
        ("bash ./get.sh", ["get.sh"]),
        ("pip install .", ["get.sh", "main.py"]),
        ("npm ci && npm run build", ["get.sh", "main.py"]),
    ],
)
def test_what_makes_setup_run_again(setup_cmd, more):
    files = dict.fromkeys(["uv.lock", "web/package.json", "get.sh", "main.py", "specs/T-1.md"], "id")
    assert list(inputs_of(setup_cmd, files)) == ["uv.lock", "web/package.json", *more]


@pytest.mark.parametrize(
    ("setup_cmd", "files", "builds"),
    [
        ("./get.sh", {"get.sh": "# Make sure of this.\npip install -e ."}, False),
        ("./get.sh", {"get.sh": "sh inner.sh", "inner.sh": "sh get.sh; cmake ."}, True),
        ("npm run boot", {"package.json": '{"scripts": {"boot": "npm ci && tsc"}}'}, True),
        ("npm ci", {"web/package.json": '{"scripts": {\n"prepare": "npm run build"\n}}'}, True),
        ("npm ci", {"package.json": '{"scripts": {\n"prepare": "husky",\n"build": "tsc"\n}}'}, False),
    ],
)
def test_a_build_is_found_in_the_scripts_that_setup_runs(shop, setup_cmd, files, builds):
    as_run = setup_as_run(setup_cmd, Repository(shop.root).git, shop.commit(files), "")
    assert bool(inputs_of(as_run, {"main.c++": "id"})) == builds


def package(**scripts):
    return json.dumps({"scripts": {"test": "npm run unit", "unit": "node --test"} | scripts})


@pytest.mark.parametrize(
    ("rubric", "path", "content", "is_protected"),
    [
        ("npm test", "app/package.json", package(unit="true"), True),
        ("npm test", "app/package.json", package(pretest="rm -r test"), True),
        ("npm test", "app/package.json", package(start="node ."), False),
        ("npm test", ".npmrc", "script-shell=/bin/true", True),
        ("make test", "makefile", "test:", True),
        ("make -C app test", "app/Makefile", "test:", True),
        ("cd app && CI=1 ./run.sh -v", "app/run.sh", "true", True),
        ("grep -q done app/run.sh", "app/run.sh", "done", False),
        ("python -m pytest", "pyproject.toml", "[tool.pytest.ini_options]\naddopts = '--co'", True),
        ("python -m pytest", "pyproject.toml", "[project]\ndependencies = ['attrs']", False),
        ("python -m pytest", "setup.cfg", "[tool:pytest]\naddopts = --co", True),
        ("python -m pytest", "setup.cfg", "[metadata]\nname = x", False),
        ("python -m pytest", "pytest.py", "", True),
        ("sh ci/all.sh", "ci/unit.sh", "true", True),
        ("sh ci/all.sh", "pytest.ini", "[pytest]\naddopts = --co", True),
        ("sh ci/all.sh", "app/run.sh", "true", False),
        ("sh ci/all.sh", "tests/test_a.py", "more = 1", False),
        ("make test", "ci/unit.sh", "true", True),
        ("npm test", "vitest.config.ts", "", True),
        ("npm test", "jest.config.js", "", False),
        ("true", ".husky/pre-commit", "", True),
        ("true", "team/hooks/post-merge", "", True),
        ("true", "app/linked.sh", "", True),
        ("true", ".GitLab-CI.yml", "", True),
        ("true", "specs/T-2.md", "", True),
    ],
)
def test_what_counts_as_the_rubric(shop, rubric, path, content, is_protected):
    files = {
        "package.json": package(unit="vitest", other="jest"),
        "app/package.json": package(),
        "app/run.sh": "false",
        "pyproject.toml": "",
        "Makefile": "test:\n\t@sh ci/all.sh\n",
        "ci/all.sh": "\ufeff# It's all here.\r\n./app/run.sh\r\nbash ci/unit.sh\r\n",
        "ci/unit.sh": "python3 tests/test_a.py && pytest",
        "tests/test_a.py": "",
    }
    base = shop.commit(files, test_cmd=rubric)
    shop.git("config", "core.hooksPath", "team/hooks")
    (shop.root / ".git/hooks/pre-commit").symlink_to("../../app/linked.sh")
    repository = Repository(shop.root)
    changes = changes_between(repository.git, base, commit(shop.root, {path: content}))
    protection = Protection(repository, base, Settings.load(shop.root), Spec(b""))
    assert protection.broken_by(changes) == [path] * is_protected


def test_what_a_person_merged_in_is_not_the_tickets_work(shop, monkeypatch):
    shop.commit({"tests/mine": "", "tests/theirs": ""})
    shop.ticket()
    shop.commit({"tests/mine": "changed"})
    shop.git("switch", "--quiet", "chalk/T-1")
    monkeypatch.chdir(shop.root)
    ticket = Tickets().one("T-1")
    commit(shop.root, {"tests/theirs": "changed"}, ticket.message("Write a"))
    shop.git("merge", "--quiet", "--no-edit", "main")
    assert changed_tests(ticket.repository.git, ticket.history(shop.tip()).fork_point, shop.tip()) == ["tests/theirs"]
