"""What a request holds, at any depth: how much there is to read, and what it would have the provider do."""

import hashlib
import json
import re
from typing import Any

from chalk_gateway.models.apis import Json

CHARACTERS_PER_TOKEN = 4

_GROUP_SIZE = 16
_MOST_KNOWN = 20_000
_USUAL_IMAGE_TOKENS = 2000
_MOST_IMAGE_TOKENS = 50_000
_PROVIDERS_OWN_TOKENS = 4000  # such as its instructions on calling tools
# The tools that the client runs itself. A type that is not known here may be the provider's.
_CLIENT_TOOLS = re.compile(
    r"custom|function|namespace|local_shell|apply_patch|tool_search.*|computer"
    r"|(bash|text_editor|computer|computer_toolset|memory|wait)_\d+"
)
_ONLY_DATA = ("input_schema", "input_examples", "parameters", "schema", "metadata")
_ENCODED = ("data", "signature", "encrypted_content")
_OPEN_FIELDS = ("file_id", "file_data", "token")
_OPEN_TYPES = ("document", "item_reference")
# These usually hold the thing itself, but some servers also take its address there.
_MEDIA_FIELDS = re.compile(r"(file_?)?data|(image|video|audio|file)s?|.*(uri|urls)", re.IGNORECASE)
_ADDRESS = re.compile(r"\s*[a-zA-Z][a-zA-Z0-9+.-]{0,20}://")
_NEVER_MEDIA = frozenset(("type", "text", "role", "content"))  # most fields are these, so they skip the test
_CALLERS_TOOL_FIELDS = {"type", "name", "function", "custom"}


class RequestContents:
    def __init__(self, body: Json) -> None:
        self.outside: str | None = None
        """Something that the provider would run or fetch, if there is any."""
        self.open_ended = False
        """Whether it names or holds something, such as a PDF, whose size says nothing of its tokens."""
        self.long_cache = False
        self.extras: dict[str, str] = {}
        """What is charged for at rates of its own, by the field that asks for it."""
        self._characters = self._further_tokens = 0
        self._data: list[Any] = []
        self._pending: list[Any] = []
        self._read(self._without_known_messages(body))
        while self._pending:
            value = self._pending.pop()
            if type(value) is str:
                self._count(value)
            elif type(value) is list:
                self._pending += value
            elif type(value) is dict:
                self._read(value, data="input" if value.get("type") == "tool_use" else None)
        self._count(json.dumps(self._data, ensure_ascii=False, separators=(",", ":")))
        self._data.clear()

    @property
    def likely_tokens(self) -> int:
        return self._characters // CHARACTERS_PER_TOKEN

    @property
    def most_tokens(self) -> int:
        """One for each byte of text, which no tokenizer exceeds."""
        return self._characters + self._further_tokens + _PROVIDERS_OWN_TOKENS

    def _without_known_messages(self, body: Json) -> Json:
        """Each call of a conversation repeats all its messages, so whole groups of them are read only once."""
        field = "messages" if "messages" in body else "input"
        messages = body.get(field)
        if type(messages) is not list or len(messages) <= _GROUP_SIZE:
            return body
        *groups, last = (messages[start : start + _GROUP_SIZE] for start in range(0, len(messages), _GROUP_SIZE))
        for group in groups:
            self._add(_contents_of(group))
        return body | {field: last}

    def _add(self, other: "RequestContents") -> None:
        self.outside = self.outside or other.outside
        self.open_ended |= other.open_ended
        self.long_cache |= other.long_cache
        self.extras |= other.extras
        self._characters += other._characters
        self._further_tokens += other._further_tokens

    def _read(self, part: Json, data: str | None = None) -> None:
        for name, item in part.items():
            self._characters += len(name) + 4
            if name not in _NEVER_MEDIA and _gives_an_address(name, item):
                self.outside = "Fetching a URL"
            if type(item) is str:
                self._read_text(name, item)
            elif name in _ONLY_DATA or name == data:
                self._data.append(item)
            else:
                self._pending.append(item)
                if name == "definition":  # a tool that is added in the middle of a conversation
                    self._read_tool(item)
                if name == "tools" and type(item) is list:
                    for tool in item:
                        self._read_tool(tool)

    def _read_text(self, name: str, text: str) -> None:
        if text.startswith("data:") or name in _ENCODED:
            self._characters += min(len(text), _USUAL_IMAGE_TOKENS * CHARACTERS_PER_TOKEN)
            is_image = name == "data" or name.endswith("url")  # a small file can hold a large one
            self._further_tokens += max(len(text.encode(errors="replace")), _MOST_IMAGE_TOKENS * is_image)
        else:
            self._count(text)
            if name.lower().endswith("url"):
                self.outside = "Fetching a URL"
        if name in _OPEN_FIELDS or (name == "type" and text in _OPEN_TYPES):
            self.open_ended = True
        elif name == "ttl" and text in ("1h", "12h"):
            self.long_cache = True
        elif name == "type" and text == "input_audio":
            self.extras["input"] = "audio"

    def _read_tool(self, tool: object) -> None:
        if not isinstance(tool, dict):
            return
        kind = tool.get("type")
        if kind and not _CLIENT_TOOLS.fullmatch(str(kind)):
            self.outside = f"The tool {kind}"
        elif tool and not tool.keys() & _CALLERS_TOOL_FIELDS:
            self.outside = f"The tool {next(iter(tool))}"  # Gemini's own are written as {"google_search": {}}
        if kind == "image_generation":
            self.extras["tools"] = kind

    def _count(self, text: str) -> None:
        self._characters += len(text)
        if not text.isascii():
            self._further_tokens += len(text.encode(errors="replace")) - len(text)


_known: dict[bytes, RequestContents] = {}


def _contents_of(messages: list[Any]) -> RequestContents:
    digest = hashlib.sha256(json.dumps(messages).encode()).digest()
    if digest not in _known:
        if len(_known) >= _MOST_KNOWN:
            _known.clear()
        _known[digest] = RequestContents({"messages": messages})
    return _known[digest]


def _gives_an_address(name: str, item: object) -> bool:
    if not _MEDIA_FIELDS.fullmatch(name):
        return False
    values = item if isinstance(item, list) else [item]
    return any(isinstance(value, str) and _ADDRESS.match(value) for value in values)
