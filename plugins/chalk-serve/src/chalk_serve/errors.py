"""The errors that a client is shown. Any other stays on the server, as it may hold a path, a key or an answer."""

import secrets
import traceback

from pydantic import ValidationError

from chalk import cli
from chalk.sdk import ChalkError
from chalk_serve.protocol import Code, Json

_LONGEST_MESSAGE = 2000


class RequestError(Exception):
    """An error whose text was written for the client."""

    def __init__(self, message: str, code: Code = Code.VALIDATION_ERROR, **more: object) -> None:
        super().__init__(message[:_LONGEST_MESSAGE])
        self.code = code
        self._more = more

    def as_json(self) -> Json:
        return {"message": str(self), "code": self.code, **self._more}


def as_request_error(error: Exception) -> RequestError:
    if isinstance(error, RequestError):
        return error
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "The request"
        return RequestError(f"{place}: {first['msg']}.")
    cause = str(error)
    if not isinstance(error, ChalkError):
        cause = "".join(traceback.format_exception(error))
    return RequestError(f"The request failed. {withheld(cause)}", Code.EXECUTION_ERROR)


def withheld(cause: str) -> str:
    """Log a cause, and give the sentence that stands for it."""
    reference = secrets.token_hex(4)
    cli.note(f"fault {reference}: {cause}")
    return f"The server's log has the cause, as fault {reference}."
