"""A run's model calls as training data, made from the token ids in its transcript. Nothing here has a tokenizer."""

import hashlib
import itertools
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from chalk.protocol.errors import UsageError

STUDENTS_ROUTES = ("host", "sandbox", "caller")
"""Of a `model_call`. The others are those of judges, roles and the gateway's probes."""

_Event = dict[str, Any]
_REMEDY = (
    "They need chat completions from vLLM, SGLang or llama.cpp. `chalk.rollout` asks for them, `chalk run` does with "
    "`record_tokens = true`, and the caller of `open_run` gives its own to `say`."
)


@dataclass
class TokenSequence:
    """Turns of one conversation, in which each prompt began with all the ids before it."""

    token_ids: list[int] = field(default_factory=list)
    loss_mask: list[int] = field(default_factory=list)
    """For each id, 1 if the model made it in one of these turns, and 0 if it only read it."""
    logprobs: list[float] | None = field(default_factory=list)
    """For each id, with 0.0 where the mask is 0. None if a turn came without them."""
    model: str = ""


class NoTokenIds(UsageError):
    """A run's transcript lacks ids that its training data would need."""


def sequences_in(events: Iterable[_Event], policy: str | None) -> list[TokenSequence]:
    """In the order in which they began. `policy` is the run's model, as `PROVIDER/NAME`."""
    joiners: defaultdict[str, _Joiner] = defaultdict(_Joiner)
    has_called = False
    for call, was_delivered in _students_calls(events):
        has_called = True
        if was_delivered:
            joiners[call["model"]].add(call)
    if not has_called:
        raise NoTokenIds(f"Its student made no model call that has token ids. {_REMEDY}")
    # An agent may give small jobs to another model, whose ids would be nonsense to this one.
    own_names = (policy, (policy or "").partition("/")[2])
    models = [model for model in joiners if model in own_names] or list(joiners)
    return [sequence for model in models for sequence in joiners[model].finish()]


def _students_calls(events: Iterable[_Event]) -> Iterator[tuple[_Event, bool]]:
    """Each of the student's calls, and whether the student got its answer."""
    for event, following in itertools.pairwise(itertools.chain(events, [{"type": "end"}])):
        if event["type"] == "model_call" and event.get("route") in STUDENTS_ROUTES:
            # An older transcript does not say. There, a try that failed is followed at once by its error.
            yield event, event.get("delivered", following["type"] != "model_error")


class _Joiner:
    """Joins each call of one model to the longest sequence with which its prompt begins.

    Sequences are looked up by digest, so a call takes time in step with its own length, however many there are.
    """

    def __init__(self) -> None:
        self._sequences: list[TokenSequence] = []
        self._by_digest: defaultdict[bytes, list[TokenSequence]] = defaultdict(list)
        self._lengths: set[int] = set()
        self._problem: str | None = None

    def add(self, call: _Event) -> None:
        self._problem = self._problem or _problem_with(call)
        if self._problem:
            return
        sequence = self._take_start_of(call["prompt_token_ids"])
        if sequence is None:
            sequence = TokenSequence(model=call["model"])
            self._sequences.append(sequence)
        _extend(sequence, call)
        self._by_digest[hashlib.sha256(array("q", sequence.token_ids)).digest()].append(sequence)
        self._lengths.add(len(sequence.token_ids))

    def finish(self) -> list[TokenSequence]:
        if self._problem:
            raise NoTokenIds(self._problem)
        return self._sequences

    def _take_start_of(self, prompt: list[int]) -> TokenSequence | None:
        cuts = [length for length in range(1, len(prompt) + 1) if length in self._lengths]
        digest = hashlib.sha256()
        longest: list[TokenSequence] = []
        for start, end in itertools.pairwise([0, *cuts]):
            digest.update(array("q", prompt[start:end]))
            longest = self._by_digest.get(digest.digest()) or longest
        if not longest:
            return None
        return longest.pop()


def _extend(sequence: TokenSequence, call: _Event) -> None:
    read = call["prompt_token_ids"][len(sequence.token_ids) :]
    made = call["completion_token_ids"]
    sequence.token_ids += read + made
    sequence.loss_mask += [0] * len(read) + [1] * len(made)
    if sequence.logprobs is None or call.get("logprobs") is None:
        sequence.logprobs = None
        return
    # Strict JSON has no infinity, so a transcript holds one as text. llama.cpp sends null in its place.
    sequence.logprobs += [0.0] * len(read) + [float("-inf" if each is None else each) for each in call["logprobs"]]


def _problem_with(call: _Event) -> str | None:
    for name in ("completion_token_ids", "prompt_token_ids"):
        if call.get(name) is None:
            return f"A call to {call['model']} has no token ids in `{name}`. {_REMEDY}"
    count = len(call["completion_token_ids"])
    if call.get("missing_token_ids"):
        return (
            f"The server gave only {count} token ids for an answer of {count + call['missing_token_ids']} tokens. "
            "llama.cpp leaves out stop words, and each token that ends inside a character."
        )
    if call.get("logprobs") is not None and len(call["logprobs"]) != count:
        return f"The server gave {len(call['logprobs'])} logprobs for {count} token ids."
    return None
