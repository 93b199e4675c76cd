"""`chalk regrade`, through the CLI."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from chalk.testing import events

RANDOM = """
    def setup(self):
        import random, secrets
        self.numbers = [random.randrange(1000), secrets.randbelow(1000)]
        Path(secrets.token_hex(4) + ".in").write_text("+".join(map(str, self.numbers)))

    @property
    def steps(self):
        sometimes = "(( RANDOM % 2 )) && echo $(( $(cat *.in) )) > answer.txt"
        return [Step("Add.", exact_answer(sum(self.numbers), path="answer.txt"), solution=sometimes)]
"""


def regrade(project, target, *flags, status=0):
    lines = project.chalk("regrade", target, "--json", *flags, status=status).stdout.splitlines()
    return sorted(map(json.loads, lines), key=lambda result: (result["task"], result["number"]))


def run(project, *flags, **how):
    results = project.run("--backend", "local", *flags, **how)
    return sorted(results, key=lambda result: (result["task"], result["number"]))


def batch_of(result):
    return Path(result["dir"]).parent


def digests(folder):
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.rglob("*") if path.is_file()}


def test_random_setups_get_the_same_scores_and_the_old_batch_is_untouched(project):
    old = run(project.task(RANDOM), "-n", "20")
    before = digests(batch_of(old[0]))
    new = regrade(project, batch_of(old[0]))
    assert {result["score"] for result in old} == {0, 1}
    assert [(each["score"], each["seed"]) for each in new] == [(each["score"], each["seed"]) for each in old]
    assert [each["regraded_from"] for each in new] == [each["dir"] for each in old]
    assert digests(batch_of(old[0])) == before
    assert events(new[0], "tool_call") == events(old[0], "tool_call")


def test_a_mended_judge_grades_a_run_whose_judge_had_raised(project):
    project.task("def judge(self, attempt): return 1 / 0")
    (old,) = run(project, status=1)
    project.task()
    (new,) = regrade(project, old["dir"])
    assert (old["score"], new["score"], new["agent"]) == (None, 1, "solution")
    assert regrade(project, new["dir"])[0]["regraded_from"] == old["dir"]


def test_the_folder_given_to_out_stands_for_its_batch_if_it_has_only_one(project):
    (first,) = run(project.task(), "--out", "runs/a")
    assert regrade(project, "runs/a")[0]["regraded_from"] == first["dir"]
    (second,) = run(project, "--out", "runs/a")
    refusal = project.chalk("regrade", "runs/a", status=2).stderr
    assert f"holds 2 batches. Name one of them, such as the newest: {batch_of(second)}" in refusal


def test_todays_root_data_is_used_beside_what_setup_put_there(project):
    project.write("root_data/wanted", "41")
    project.task("""
        def setup(self):
            Path("/root_data/drawn").write_text(os.urandom(8).hex())
            Path("copy").write_text(Path("/root_data/drawn").read_text())

        def judge(self, attempt):
            assert attempt.read_text("copy") == Path("/root_data/drawn").read_text()
            return attempt.read_text("answer.txt").strip() == Path("/root_data/wanted").read_text()
    """)
    (old,) = run(project)
    project.write("root_data/wanted", "42")
    assert (old["score"], regrade(project, old["dir"])[0]["score"]) == (0, 1)


def test_each_step_is_graded_on_its_own_files_answer_and_transcript(project):
    project.task("""
        @property
        def steps(self):
            def look(attempt):
                calls = sum(event["type"] == "tool_call" for event in attempt.transcript)
                return Score(0.5, [attempt.run("ls").stdout, attempt.answer, calls])
            return [Step("One.", look, "touch a; echo first"), Step("Two.", look, "rm a; touch b; echo second")]
    """)
    (old,) = run(project)
    (new,) = regrade(project, old["dir"])
    assert [step["details"] for step in new["steps"]] == [["a\n", "first", 1], ["b\n", "second", 2]]


def test_a_judge_that_differs_by_chance_gives_an_error(project):
    (old,) = run(project.task("def judge(self, attempt): return time.time() % 1"))
    (new,) = regrade(project, old["dir"], status=1)
    assert "the task has not changed" in new["error"]


@pytest.mark.parametrize("verdict", ["bool(found)", "bool(found.split()[0])"])
def test_a_judge_that_needs_a_lost_process_gives_an_error(project, verdict):
    project.task(f"""
        @property
        def steps(self):
            def judge(attempt):
                found = attempt.run("grep sleep /proc/*/comm").stdout
                return {verdict}
            return [Step("Serve.", judge, "sleep 600 &>/dev/null & sleep 0.2", keep_alive=True)]
    """)
    (old,) = run(project)
    (new,) = regrade(project, old["dir"], status=1)
    assert old["score"] == 1
    assert "the process sleep" in new["error"]


@pytest.mark.parametrize(("answer", "score"), [("42", 1), ("41", 0)])
def test_a_run_past_the_limit_is_graded_and_says_what_was_not_kept(project, answer, score):
    work = f"run=truncate -s 1T huge; head -c 2M /dev/urandom > large; echo {answer} > answer.txt"
    (old,) = run(project.task(), "--agent", "command", "-A", work, env={"CHALK_KEEP_SIZE": "1m"})
    assert (old["score"], old["not_kept"]) == (score, ["/workdir/huge", "/workdir/large"])
    assert sum(path.stat().st_size for path in batch_of(old).rglob("*")) < 1 << 20
    assert regrade(project, old["dir"])[0]["score"] == score


def test_large_data_that_was_not_kept_is_delivered_again(project):
    project.task().write("student_data/large", bytes(range(256)) * 8192)
    (old,) = run(project, env={"CHALK_KEEP_SIZE": "1m"})
    assert old["not_kept"] == []
    assert regrade(project, old["dir"])[0]["score"] == 1
    project.write("student_data/large", bytes(2 << 20))
    assert "lacks the content of /workdir/large" in regrade(project, old["dir"], status=1)[0]["error"]


@pytest.mark.parametrize(("keep", "kept"), [("all", [True, True]), ("failed", [False, True]), ("none", [False, False])])
def test_keep_chooses_whose_work_is_kept(project, keep, kept):
    project.task(id="a-passes").task("def judge(self, attempt): return False", id="b-fails")
    results = run(project, "--keep", keep)
    assert [result["has_kept_work"] for result in results] == kept
    assert (batch_of(results[0]) / ".work").exists() == any(kept)
    assert not list(batch_of(results[0]).glob("*/.work*"))
    if kept[1]:
        assert regrade(project, results[1]["dir"])[0]["score"] == 0
    else:
        assert "has no kept work" in project.chalk("regrade", results[1]["dir"], status=2).stderr


@pytest.mark.parametrize("damage", ["content", "store", "record", "transcript"])
def test_damage_is_a_clear_error_and_never_a_score(project, damage):
    (old,) = run(project.task())
    store = batch_of(old) / ".work"
    if damage == "content":
        (store / hashlib.sha256(b"42\n").hexdigest()).write_text("41\n")
    elif damage == "store":
        shutil.rmtree(store)
    else:
        Path(old["dir"], "work.json" if damage == "record" else "events.jsonl").write_text('{"format": 1}')
    said = project.chalk("regrade", old["dir"], status=1).stderr
    assert "damaged" in said or "lacks the content" in said


def test_resume_does_not_take_a_regrade_for_its_batch(project):
    (old,) = run(project.task())
    regrade(project, old["dir"])
    (second,) = run(project, "--resume", "-n", "2")
    assert batch_of(second) == batch_of(old)


NOTING = """
    def setup(self):
        import threading
        os.mkfifo("/tmp/pipe")
        os.chmod("/tmp/pipe", 0o666)
        pipe = open(os.open("/tmp/pipe", os.O_RDWR))
        os.mkfifo("/tmp/done", 0o644)
        self.heard = []

        def serve():
            for line in pipe:
                self.heard.append(line.strip())
                ProtectedStore().write("last", line.strip())
                open("/tmp/done", "w").close()

        threading.Thread(target=serve, daemon=True).start()

    def first(self, attempt):
        self.note = "NOTE"
        ProtectedStore().write("note", "NOTE")
        ProtectedStore().write("last", "NOTE")
        return 1

    def second(self, attempt):
        return Score(1, [self.note, ProtectedStore().read("note"), ProtectedStore().read("last"), *self.heard])

    @property
    def steps(self):
        say = "echo {} > /tmp/pipe; cat /tmp/done".format
        return [Step("One.", self.first, solution=say("one")), Step("Two.", self.second, solution=say("two"))]
"""


def test_a_judge_reads_what_the_old_turns_recorded_and_what_todays_judges_noted(project):
    (old,) = run(project.task(NOTING.replace("NOTE", "old")))
    (new,) = regrade(project.task(NOTING.replace("NOTE", "mended")), old["dir"])
    assert old["steps"][1]["details"] == ["old", "old", "two", "one", "two"]
    assert new["steps"][1]["details"] == ["mended", "mended", "two", "one", "two"]


def test_a_value_that_only_todays_setup_stores_is_an_error_and_not_a_0(project):
    (old,) = run(project.task())
    project.task("""
        def setup(self):
            ProtectedStore().write("wanted", "42")

        def judge(self, attempt):
            return attempt.read_text("answer.txt").strip() == ProtectedStore().read("wanted")
    """)
    (new,) = regrade(project, old["dir"], status=1)
    assert "Today's setup() stores 'wanted'" in new["error"]
