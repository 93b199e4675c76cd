"""Token ids, from a server's answers to a result's `sequences` and their export."""

import itertools
import json
import math
import random
import shlex
import shutil
import threading

import pytest

from chalk import blocking
from chalk.engine.sequences import sequences_in
from chalk.sdk import NoTokenIds, Settings, TokenSequence, read_events
from chalk.testing import wait_until
from chalk_gateway import asks_for_tokens, require_credentials
from chalk_gateway.models.client import UpstreamClient
from chalk_gateway.server import ApiServer
from chalk_gateway.testing import Call, Error, Raw, Say

POLICY = "openai/policy"
ANSWER = Call("bash", {"command": "echo 42 > answer.txt"})
TWO_TURNS = [Say.with_ids([1, 2], [3, 4], calls=[ANSWER]), Say.with_ids([1, 2, 3, 4, 5], [6], "Done.")]
JOINED = TokenSequence([1, 2, 3, 4, 5, 6], [0, 0, 1, 1, 0, 1], [0, 0, -0.5, -0.5, 0, -0.5], "policy")
ABORTED = Say.with_ids([1, 2], [9, 9], "Half", stop="abort")
NO_IDS = Raw({"model": "policy", "choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}]})


@pytest.fixture
def model(model, monkeypatch):
    """With no key it is the user's own server, so any model's name will do."""
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setattr("chalk_gateway.models.failures._MAX_WAIT_S", 0)
    return model


@pytest.fixture(autouse=True)
def no_run_outlives_its_test():
    yield
    blocking.close()


@pytest.fixture
def builtin(local, project, model):
    def run(script, task="", record_tokens="auto", **settings):
        model.script = script
        settings |= {"record_tokens": record_tokens, "retries": 0}
        return local.run(project.task(task), agent="builtin", model=POLICY, **settings)

    return run


def call(prompt, completion, **more):
    ids = {"prompt_token_ids": prompt, "completion_token_ids": completion}
    return {"type": "model_call", "model": "policy", "route": "host", **ids, **more}


def ask(text, **fields):
    body = json.dumps({"model": "policy", "messages": [{"role": "user", "content": text}], **fields})
    return f"curl -sN $OPENAI_BASE_URL/chat/completions -d {shlex.quote(body)}"


def masked(sequence):
    return list(itertools.compress(sequence.token_ids, sequence.loss_mask))


@pytest.mark.parametrize("seed", range(40))
def test_each_token_that_was_made_is_trained_on_once_and_after_just_what_the_model_read(seed):
    """Conversations go on, branch, repeat and are rewritten. Three ids in all make chance prefixes common."""
    draw = random.Random(seed)
    calls = []
    histories = [[]]
    made = {}
    for _ in range(40):
        earlier = draw.choice(histories)
        kept = draw.choice([len(earlier), len(earlier), draw.randint(0, len(earlier))])
        prompt = earlier[:kept] + draw.choices(range(3), k=draw.randint(0, 2))
        completion = draw.choices(range(3), k=draw.randint(1, 3))
        logprobs = [-draw.random() for _ in completion]
        route = draw.choice(["host", "sandbox", "caller", "host", "judge", "probe", "role:user"])
        delivered = draw.random() < 0.9
        calls.append(call(prompt, completion, logprobs=logprobs, route=route, delivered=delivered))
        histories.append(prompt + completion)
        if delivered and route in ("host", "sandbox", "caller"):
            made |= {logprob: prompt + completion[: at + 1] for at, logprob in enumerate(logprobs)}

    sequences = sequences_in(calls, POLICY)
    trained = []
    for sequence in sequences:
        for at, (mask, logprob) in enumerate(zip(sequence.loss_mask, sequence.logprobs, strict=True)):
            assert mask == (logprob != 0)
            if mask:
                trained.append((logprob, sequence.token_ids[: at + 1]))
    assert sorted(trained) == sorted(made.items())
    # No sequence was begun where an earlier one could have gone on.
    for earlier, later in itertools.combinations(sequences, 2):
        first_prompt = later.token_ids[: later.loss_mask.index(1)]
        order = list(made)
        had_ended = order.index(earlier.logprobs[-1]) < order.index(later.logprobs[len(first_prompt)])
        assert not (had_ended and first_prompt[: len(earlier.token_ids)] == earlier.token_ids)


def test_many_conversations_at_once_are_each_joined():
    openings = [call([number, 0], [1]) for number in range(20_000)]
    replies = [call([number, 0, 1, 2], [3]) for number in range(20_000)]
    sequences = sequences_in(openings + replies, POLICY)
    assert [each.token_ids for each in sequences] == [[number, 0, 1, 2, 3] for number in range(20_000)]


def test_another_models_calls_and_an_older_transcripts_failed_tries_are_left_out():
    title = {"type": "model_call", "model": "small", "route": "sandbox"}
    transcript = [call([1], [9]), {"type": "model_error"}, call([1], [2], logprobs=["-Infinity"]), title]
    assert sequences_in(transcript, POLICY) == [TokenSequence([1, 2], [0, 1], [0, -math.inf], "policy")]


def test_a_callers_ids_are_kept_beside_those_of_a_program_that_it_ran():
    transcript = [call([1], [2], route="caller", model=POLICY), call([3], [4], route="sandbox")]
    assert [masked(each) for each in sequences_in(transcript, POLICY)] == [[2], [4]]


@pytest.mark.parametrize(
    ("second", "problem"),
    [
        (call(None, [4]), "no token ids in `prompt_token_ids`"),
        (call([1, 2, 3], None), "no token ids in `completion_token_ids`"),
        (call([1, 2, 3], [4], logprobs=[-1, -1]), "2 logprobs for 1 token ids"),
    ],
)
def test_one_call_that_lacks_something_is_an_error(second, problem):
    with pytest.raises(NoTokenIds, match=problem):
        sequences_in([call([1], [2]), second], POLICY)


def test_a_rollout_has_sequences_with_no_setting_unless_the_project_says_no(project, model):
    model.script = [ABORTED, Error(500), *TWO_TURNS]
    how = {"agent": "builtin", "model": POLICY, "project": project.task("").root, "backend": "local"}
    (result,) = blocking.rollout("example", **how)
    assert (result.score, result.sequences) == (1, [JOINED])
    assert "sequences" not in result.as_json()

    project.write("chalk.toml", "record_tokens = false")
    (result,) = blocking.rollout("example", seed=1, **how)
    assert "logprobs" not in model.requests[-1].body
    with pytest.raises(NoTokenIds, match="record_tokens = true"):
        _ = result.sequences


@pytest.mark.parametrize("name", ["openai/gpt-5", "deepseek/deepseek-chat"])
def test_a_hosted_api_is_not_asked_for_ids(project, monkeypatch, name):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    monkeypatch.setenv("DEEPSEEK_API_KEY", "made-up")
    settings = Settings.load(project.root, model=name, record_tokens="auto")
    assert not asks_for_tokens(settings, require_credentials(settings, "openai"))


def test_a_server_that_refuses_to_give_ids_still_scores_but_has_no_sequences(builtin):
    def proxy(seen):
        if "return_token_ids" in seen.body:
            return Error(400, "Unrecognized request argument supplied: return_token_ids")
        return "Done."

    result = builtin(proxy)
    assert result.score == 0
    with pytest.raises(NoTokenIds, match="no token ids"):
        _ = result.sequences
    assert "does not take the setting `record_tokens`" in builtin(proxy, record_tokens=True).error


def test_a_run_that_failed_for_lack_of_ids_says_so(builtin):
    with pytest.raises(NoTokenIds, match="the server gave no token ids"):
        _ = builtin([NO_IDS], record_tokens=True).sequences


def test_an_episode_is_one_sequence_without_its_roles_tokens(builtin):
    task = """
        async def play(self, episode):
            for _ in range(2):
                await episode.ask(await episode.model("user").reply([{"role": "user", "content": "Speak."}]))
            return True
    """
    script = ["Hello.", Say.with_ids([1, 2], [3, 4], "Yes?"), "Bye.", TWO_TURNS[1]]
    assert builtin(script, task, roles={"user": POLICY}).sequences == [JOINED]


@pytest.mark.parametrize(
    "refusal",
    [
        None,
        "return_token_ids is not supported with streaming on /v1/chat/completions.",
        "logprobs is not supported with tools + stream",
    ],
    ids=["vLLM", "SGLang", "llama.cpp"],
)
def test_a_program_that_streams_and_calls_at_once(run, model, refusal):
    answers = {"first": TWO_TURNS[0], "title": Say.with_ids([7], [8], "A title"), "second": TWO_TURNS[1]}
    both_have_come = threading.Barrier(2)

    def server(seen):
        text = seen.body["messages"][0]["content"]
        if seen.body["stream"] and text != "second":
            both_have_come.wait()
        if refusal and seen.body["stream"]:
            return Error(400, refusal)
        return answers[text]

    model.script = server
    first, title, second = (ask(text, stream=True) for text in answers)
    task = "def judge(self, attempt): return Score(1, attempt.answer)"
    result = run(f"{title} >/dev/null & {first}; wait; {second} >/dev/null", task, model=POLICY, record_tokens=True)
    assert sorted(result.sequences, key=masked) == [JOINED, TokenSequence([7, 8], [0, 1], [0, -0.5], "policy")]
    *chunks, done = result.steps[0]["details"].replace("data: ", "").split("\n\n")
    chunks = [json.loads(chunk) for chunk in chunks if not chunk.startswith(":")]
    deltas = [choice["delta"] for chunk in chunks for choice in chunk["choices"]]
    pieces = [piece for delta in deltas for piece in delta.get("tool_calls", ())]
    assert "".join(piece["function"]["arguments"] for piece in pieces) == ANSWER.text
    assert (pieces[0]["index"], chunks[-1]["usage"]["completion_tokens"], done.strip()) == (0, 2, "[DONE]")


def test_an_answer_whose_asker_has_hung_up_is_left_out(run, model, monkeypatch):
    asked = threading.Event()
    requests = []
    folders = []
    request_in = ApiServer._request_in

    async def remember(self, http):
        requests.append(await request_in(self, http))
        folders.append(self._desk.log.dir)
        return requests[-1]

    def calls_so_far():
        return [event for event in read_events(folders[0]) if event["type"] == "model_call"]

    def server(seen):
        text = seen.body["messages"][0]["content"]
        if text == "lost":
            asked.set()
            wait_until(lambda: not any(each.is_awaited() for each in requests if each.body["user"] == "lost"))
            return Say.with_ids([1, 2], [9], "Too late.")
        if text == "first":
            asked.wait()
            return TWO_TURNS[0]
        wait_until(lambda: any(not each["delivered"] for each in calls_so_far()))
        return TWO_TURNS[1]

    monkeypatch.setattr(ApiServer, "_request_in", remember)
    model.script = server
    lost, first, second = (ask(text, user=text) for text in ("lost", "first", "second"))
    result = run(f"{lost} & {first}; kill $!; {second}", model=POLICY, record_tokens=True)
    assert result.sequences == [JOINED]


@pytest.mark.parametrize(
    ("usage", "problem"),
    [((2, 2), None), ((2, 4), "only 2 token ids for an answer of 4"), ((30, 2), "`prompt_token_ids`")],
    ids=["text", "half a character", "an image"],
)
def test_llama_cpp_is_asked_for_the_prompts_ids(builtin, monkeypatch, usage, problem):
    async def ask_beside(self, path, body):
        if path == "/apply-template":
            return {"prompt": f"<{body['messages'][-1]['role']}>"}
        assert (path, body["content"], body["add_special"]) == ("/tokenize", "<user>", True)
        return {"tokens": [1, 2]}

    monkeypatch.setattr(UpstreamClient, "ask_beside", ask_beside)
    logprobs = {"content": [{"id": 3, "logprob": -1}, {"id": 4, "logprob": -2}]}
    choice = {"message": {"content": "Done."}, "finish_reason": "stop", "logprobs": logprobs}
    counts = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    result = builtin([Raw({"choices": [choice], "usage": counts})])
    if problem:
        with pytest.raises(NoTokenIds, match=problem):
            _ = result.sequences
    else:
        assert result.sequences == [TokenSequence([1, 2, 3, 4], [0, 0, 1, 1], [0, 0, -1, -2], "policy")]


def test_a_callers_own_ids(project):
    with blocking.open_run("example", project=project.task("").root, backend="local") as run:
        run.say("One.", prompt_token_ids=[1], completion_token_ids=[2], logprobs=[-1])
        run.say("Two.", prompt_token_ids=[1, 2, 3], completion_token_ids=[4], logprobs=[-2])
        run.say("Anew.", prompt_token_ids=[1, 5], completion_token_ids=[6])
        result = run.end_step()
    assert result.sequences == [
        TokenSequence([1, 2, 3, 4], [0, 1, 0, 1], [0, -1, 0, -2], "external"),
        TokenSequence([1, 5, 6], [0, 0, 1], None, "external"),
    ]


def test_the_export_has_only_runs_with_a_score_and_ids(builtin, project, tmp_path):
    script = [*TWO_TURNS, NO_IDS, TWO_TURNS[0], Error(401)]
    scored, plain, failed = (builtin(script) for _ in range(3))
    assert (failed.score, masked(failed.sequences[0])) == (None, [3, 4])
    for name, result in {"scored": scored, "failed": failed, "plain": plain}.items():
        shutil.copytree(result.dir, tmp_path / "all" / name)

    done = project.chalk("export", str(tmp_path / "all"), "--format", "sequences")
    line = json.loads(done.stdout)
    assert (line["reward"], line["seed"], line["sequences"]) == (1, scored.seed, [vars(JOINED)])
    assert "Left out 1 with no score" in done.stderr
    assert "Left out 1 for lack of token ids" in done.stderr

    done = project.chalk("export", plain.dir, "--format", "sequences", status=2)
    assert done.stdout == ""
    assert "no token ids" in done.stderr
