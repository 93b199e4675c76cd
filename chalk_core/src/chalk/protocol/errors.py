"""Every error that Chalk reports. Each message says what happened and what to do next."""

import traceback
from collections.abc import Iterable
from enum import IntEnum

_MOST_NAMES_SHOWN = 20


class Exit(IntEnum):
    OK = 0
    FAULT = 1
    USAGE = 2
    DETENTION = 3


class ChalkError(Exception):
    """Shown to the user as it is, with no traceback."""

    exit_code = Exit.FAULT

    def __str__(self) -> str:
        return " ".join(map(str, self.args))


class UsageError(ChalkError):
    """The user asked for something that does not exist or makes no sense."""

    exit_code = Exit.USAGE


class Fault(ChalkError):
    """Something broke that the student could not have broken. The run gets no score."""


class Unavailable(Fault):
    """A backend cannot run this job here. The message gives the reason and the remedy."""


class Transient(Fault):
    """A fault that may not happen twice, so the run is tried again."""


class SandboxLost(Transient):
    """The channel ended, or the other side broke its rules."""


class RemoteFault(Fault):
    """The other side of the channel answered a request with an error."""

    def __init__(self, message: str, traceback: str = "") -> None:
        super().__init__(message)
        self.traceback = traceback


class SubmissionError(ChalkError):
    """The student's work is missing or odd. Raised out of a judge, it scores the step 0."""


class EnvironmentFault(ChalkError):
    """Raise this from a tool, `play`, a judge or `setup()` when something that the student cannot affect has failed.

    The run is tried again, and then gets no score.
    """


class EndStep(ChalkError):
    """Raise this from a tool to end the student's turn. Its text is the call's result, and the work is graded."""


class ReplyRefused(ChalkError):
    """A role's model would not answer these messages, or its budget does not cover them."""


class Stop(Exception):
    """Ends the student's step early, as a limit does. The work is still graded."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a name that does not exist, with the nearest one that does."""
    import difflib

    names = sorted(known)
    nearest = difflib.get_close_matches(name, names, n=1)
    if nearest:
        hint = f"Did you mean {nearest[0]!r}?"
    elif len(names) > _MOST_NAMES_SHOWN:
        hint = f"Choose from: {', '.join(names[:_MOST_NAMES_SHOWN])}, ..."
    elif names:
        hint = f"Choose from: {', '.join(names)}."
    else:
        hint = "There are none."
    return UsageError(f"Unknown {kind} {name!r}. {hint}")


def message_of(error: BaseException) -> str:
    """What a model is told of a tool's exception."""
    return str(error) or type(error).__name__


def describe(error: BaseException) -> str:
    """One line for an exception, with its place when the user's own code raised it."""
    if isinstance(error, ChalkError):
        return str(error)
    text = f"{type(error).__name__}: {error}"
    if isinstance(error, ModuleNotFoundError) and (error.name or "").rpartition(".")[0] == "chalk":
        text += f". If it is a plugin's, install {str(error.name).replace('.', '-')}: see docs/installing.md"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        _, inside, path = frame.filename.rpartition("/environment/")
        if inside:
            return f"{text} (src/environment/{path}, line {frame.lineno})"
    return text


def traceback_of(error: BaseException) -> str:
    """The traceback of the bug behind `error`, or nothing if it is one of Chalk's own errors and says it all."""
    if isinstance(error, RemoteFault):
        return error.traceback
    if isinstance(error, ChalkError | Stop):
        return ""
    return "".join(traceback.format_exception(error))
