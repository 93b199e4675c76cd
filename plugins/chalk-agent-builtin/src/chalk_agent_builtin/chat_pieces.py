"""Joins the pieces of a streamed chat completion. Fields that Chalk does not know are kept, to go back as they came."""

import json
from collections.abc import Sequence

from chalk_agent_builtin.conversation import Json

_TEXTS = ("content", "refusal", "reasoning", "reasoning_content", "text", "summary", "thinking", "arguments")
_LABELS = ("type", "id", "format", "name", "role")


def join_message(pieces: Sequence[Json]) -> Json:
    message: Json = {}
    calls = _Calls()
    for piece in pieces:
        for call in piece.get("tool_calls") or ():
            calls.add(call)
        _merge(message, {name: value for name, value in piece.items() if name != "tool_calls"})
    return _joined(message) | {"tool_calls": [_joined(call) for call in calls.all]}


class _Calls:
    """Gemini gives its calls no `index`, and Ollama and Mistral may give all of them the same one."""

    def __init__(self) -> None:
        self.all: list[Json] = []
        self._latest: dict[object, Json] = {}

    def add(self, piece: Json) -> None:
        piece = dict(piece)
        index = piece.pop("index", None)
        function = piece["function"] = dict(piece.get("function") or {})
        if not isinstance(function.get("arguments"), str | None):  # some servers send them parsed
            function["arguments"] = json.dumps(function["arguments"])
        call = self._latest.get(index)
        if index is None:
            call = self._with_id(piece.get("id"))
            if call is None and self.all:
                call = self.all[-1]
        if call is None or _starts_another(call, piece):
            call = {}
            self.all.append(call)
        self._latest[index] = call
        _merge(call, piece)

    def _with_id(self, id: object) -> Json | None:
        return next((call for call in reversed(self.all) if id and call.get("id") == id), None)


def _starts_another(call: Json, piece: Json) -> bool:
    if not (piece["function"].get("name") and call["function"].get("name")):
        return False
    if piece.get("id") and call.get("id") and piece["id"] != call["id"]:
        return True
    if piece["function"]["name"] != call["function"]["name"]:
        return True
    if not piece["function"].get("arguments"):
        return False
    try:
        json.loads(_joined(call)["function"].get("arguments", ""))
    except (ValueError, RecursionError):
        return False
    return True


class _Text:
    """A string in pieces. Joining them once, at the end, keeps a long answer quick."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.pieces: list[str] = []

    def __str__(self) -> str:
        is_repeated_label = self._name not in _TEXTS and len(set(self.pieces)) == 1
        return self.pieces[0] if is_repeated_label else "".join(self.pieces)


def _merge(whole: Json, piece: Json) -> None:
    for name, value in piece.items():
        known = whole.get(name)
        if value is None or (known and value == ""):
            continue
        if name in _LABELS:
            whole[name] = known or value
        elif isinstance(value, dict):
            whole[name] = known if isinstance(known, dict) else {}
            _merge(whole[name], value)
        elif isinstance(value, list) or (isinstance(value, str) and isinstance(known, list)):
            whole[name] = _as_blocks(known)
            _extend(whole[name], _as_blocks(value))
        elif isinstance(value, str):
            whole[name] = known if isinstance(known, _Text) else _Text(name)
            if value:
                whole[name].pieces.append(value)
        else:
            whole[name] = value


def _as_blocks(value: object) -> list[object]:
    """Mistral streams a message's content as blocks while the model thinks, and then as text."""
    if isinstance(value, list):
        return value
    if isinstance(value, str | _Text) and str(value):
        return [{"type": "text", "text": str(value)}]
    return []


def _extend(blocks: list[object], pieces: list[object]) -> None:
    """OpenRouter streams one block of reasoning in many pieces, and its signature is good only for the whole."""
    for position, piece in enumerate(pieces):
        last = blocks[-1] if blocks else None
        if not isinstance(piece, dict):
            blocks.append(piece)
        elif position == 0 and isinstance(last, dict) and _continues(last, piece):
            _merge(last, piece)
        else:
            # Nulls and empty values stay, so that a block that came whole goes back unchanged.
            block = dict.fromkeys(piece)
            _merge(block, piece)
            blocks.append(block)


def _continues(block: Json, piece: Json) -> bool:
    same_place = all(block.get(name) == piece.get(name) for name in ("type", "index"))
    other_id = block.get("id") and piece.get("id") and block["id"] != piece["id"]
    has_text = any(name in block for name in _TEXTS)
    return same_place and has_text and not other_id


def _joined(fields: Json) -> Json:
    return {name: _joined_value(value) for name, value in fields.items()}


def _joined_value(value: object) -> object:
    if isinstance(value, _Text):
        return str(value)
    if isinstance(value, dict):
        return _joined(value)
    if isinstance(value, list):
        return [_joined_value(each) for each in value]
    return value
