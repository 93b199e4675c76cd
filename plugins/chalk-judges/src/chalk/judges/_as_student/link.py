"""Requests and replies between the tests' process and the student's. Either may ask while it is being asked."""

from __future__ import annotations

import json
import operator
import socket
import threading
import traceback
from collections.abc import Callable
from typing import Any

from .objects import Objects
from .values import Codec, contents_of, fill


class LinkBroken(BaseException):
    """The other process ended or sent nonsense. It is no `Exception`, so `pytest.raises(Exception)` fails on it."""


class RemoteTraceback(Exception):
    """Where an error was raised in the student's process."""


class Policy:
    """What one side lets the other see and do. These defaults hide nothing."""

    hides_expected_values = False
    strict_equality = False

    def __init__(self) -> None:
        self.operations: dict[str, Callable[..., object]] = {}

    def outgoing_text(self, text: str) -> str:
        return text

    def may_send(self, value: object) -> bool:
        return True

    def note_sent(self, kind: type) -> None:
        """A class is crossing as a value, and not merely as the type of one."""

    def check(self, operation: str, arguments: list[Any]) -> None:
        """Raise if the other side may not do this."""

    def outgoing_state(self) -> object:
        """What goes along with every message."""

    def incoming_state(self, state: Any) -> None:
        """Take in the other side's `outgoing_state`."""

    def describe(self, error: BaseException) -> str:
        frames = traceback.extract_tb(error.__traceback__)
        folder = __file__.rpartition("/")[0]
        theirs = [frame for frame in frames if not frame.filename.startswith((folder, "<frozen"))]
        return "".join(traceback.format_list(theirs[-20:]))


class ProcessLink:
    def __init__(self, connection: socket.socket, policy: Policy) -> None:
        self.policy = policy
        self.objects = Objects(self)
        self._connection = connection
        self._lines = connection.makefile("rb")
        self._turn = threading.RLock()
        self._is_broken = False

    def ask(self, operation: str, *arguments: object) -> Any:
        """Have the other process do something. What it does to a list or dict among the arguments is done here too."""
        __tracebackhide__ = True
        codec = Codec(self)
        request = {"operation": operation, "arguments": codec.write_all(arguments)}
        with self._turn:
            try:
                self._send(request)
                reply = self.serve()
                for number, contents in reply["changed"]:
                    fill(codec.containers[number], codec.read_all(contents))
                value = codec.read(reply["value"])
                if "traceback" not in reply:
                    return value
                if not issubclass(type(value), BaseException):
                    raise TypeError("what was raised is no exception")
                if reply["traceback"]:
                    value.__context__ = RemoteTraceback(f"\n{reply['traceback']}")
            except Exception as error:
                self._is_broken = True
                raise LinkBroken(f"The student's process ended, or could not be understood: {error!r}") from None
        raise value

    def serve(self) -> dict[str, Any]:
        """Answer requests until a reply comes."""
        while True:
            line = b"" if self._is_broken else self._lines.readline()
            if not line:
                raise EOFError
            message: dict[str, Any] = json.loads(line)
            self.policy.incoming_state(message["state"])
            if "operation" not in message:
                return message
            reply = self._answer(message["operation"], message["arguments"])
            with self._turn:
                self._send(reply)

    def _answer(self, operation: str, data: list[Any]) -> dict[str, object]:
        codec = Codec(self)
        arguments = codec.read_all(data)
        before = [contents_of(container) for container in codec.containers]
        reply: dict[str, object] = {}
        try:
            self.policy.check(operation, arguments)
            value = self.policy.operations[operation](*arguments)
        except BaseException as error:
            value = error
            reply["traceback"] = self.policy.describe(error)
        changed = []
        for number, old in enumerate(before):
            new = contents_of(codec.containers[number])
            if len(new) != len(old) or not all(map(operator.is_, new, old)):
                changed.append([number, codec.write_all(new)])
        return {**reply, "changed": changed, "value": codec.write(value)}

    def _send(self, message: dict[str, Any]) -> None:
        message["state"] = self.policy.outgoing_state()
        self._connection.sendall(json.dumps(message).encode() + b"\n", socket.MSG_NOSIGNAL)
