"""Fields of a chat completion on which servers disagree. What a server refuses is learned from its refusal."""

import re
from collections.abc import Mapping

from chalk_gateway.models.failures import ModelCallError
from chalk_gateway.models.requests import CHAT, ModelRequest

_OLD_LIMIT = "max_tokens"
_NEW_LIMIT = "max_completion_tokens"
_OPENAIS_MODELS = re.compile(r"gpt-\d|o\d")


class Quirks:
    """Of one server, for one run, so that no student can teach it anything that holds for a neighbour."""

    def __init__(self) -> None:
        self._limit_names: dict[str, str] = {}
        self._takes_stream_options = True
        self._takes_token_fields = True
        self._streams_tokens = True

    def body_for(self, request: ModelRequest) -> Mapping[str, object]:
        if request.path != CHAT:
            return request.body
        body = {name: value for name, value in request.body.items() if name not in (_OLD_LIMIT, _NEW_LIMIT)}
        if request.max_output is not None:
            body[self._limit_name(request)] = request.max_output
        if request.wants_tokens and self._takes_token_fields:
            body |= {"logprobs": True, "return_token_ids": True}
        if self.holds_back_stream(request):
            body["stream"] = False
        if self.holds_back_stream(request) or not self._takes_stream_options:
            body.pop("stream_options", None)
        return body

    def holds_back_stream(self, request: ModelRequest) -> bool:
        """Whether a request for a stream is sent as one for a whole answer, so as to get its token ids."""
        is_stream = request.path == CHAT and bool(request.body.get("stream"))
        return is_stream and request.wants_tokens and not self._streams_tokens

    def learn(self, request: ModelRequest, error: ModelCallError) -> bool:
        """Whether the refusal showed another way to put the same request."""
        if request.path != CHAT:
            return False
        sent = self.body_for(request)
        name = self._limit_name(request)
        if name in sent and request.model not in self._limit_names and error.rejects_field(name):
            self._limit_names[request.model] = _OLD_LIMIT if name == _NEW_LIMIT else _NEW_LIMIT
            return True
        if "stream_options" in sent and error.rejects_field("stream_options"):
            self._takes_stream_options = False
            return True
        if request.wants_tokens and self._takes_token_fields and error.names_token_fields:
            return self._learn_about_tokens(request, error)
        return False

    def _learn_about_tokens(self, request: ModelRequest, error: ModelCallError) -> bool:
        # SGLang refuses token ids in any stream, and llama.cpp refuses logprobs in one that has tools.
        if self.body_for(request).get("stream") and "stream" in error.text:
            self._streams_tokens = False
            return True
        if request.needs_tokens:
            return False
        self._takes_token_fields = False
        return True

    def forget(self) -> None:
        """For when the other way failed too. The refusal may only have quoted what the student wrote."""
        self._limit_names.clear()
        self._takes_stream_options = True
        self._takes_token_fields = True
        self._streams_tokens = True

    def _limit_name(self, request: ModelRequest) -> str:
        if request.model in self._limit_names:
            return self._limit_names[request.model]
        # OpenAI's reasoning models refuse the old name. Mistral refuses the new one, and Ollama ignores it.
        if _NEW_LIMIT in request.body and _OPENAIS_MODELS.match(request.model):
            return _NEW_LIMIT
        return _OLD_LIMIT
