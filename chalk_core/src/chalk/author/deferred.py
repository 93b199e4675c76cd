"""Stand-ins for the two things that a plain tool takes from fastmcp and pydantic, which are slow to import.

Each one turns into the real thing as soon as it is used for more than the plain case.
"""

import functools
from typing import Annotated, Any, get_args, get_origin

from chalk.author import imports


class Field:
    """Like `pydantic.Field` inside `Annotated`, for a parameter's description and lower bound."""

    def __init__(self, *, description: str | None, gt: float | None = None, ge: float | None = None) -> None:
        self.description = description
        self.gt = gt
        self.ge = ge

    def real(self) -> object:
        import pydantic

        return pydantic.Field(**vars(self))


def with_real_fields(hint: Any) -> Any:
    """A parameter's annotation, as pydantic must see it."""
    if get_origin(hint) is not Annotated:
        return hint
    kind, *notes = get_args(hint)
    return Annotated[kind, *(note.real() if isinstance(note, Field) else note for note in notes)]


def _real_class() -> Any:
    return imports.import_fastmcp().ToolResult


class _StandsIn(type):
    """Makes the class answer for fastmcp's own in `isinstance`, as a base class, and for class attributes."""

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
        if not bases:
            return super().__new__(cls, name, bases, body)
        real_bases = tuple(_real_class() if base is ToolResult else base for base in bases)
        return type(_real_class())(name, real_bases, body)

    def __instancecheck__(cls, value: object) -> bool:
        return cls.__subclasscheck__(type(value))

    def __subclasscheck__(cls, other: type) -> bool:
        return other is cls or (imports.has_fastmcp() and issubclass(other, _real_class()))

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):  # `typing` and `inspect` look for many of these.
            raise AttributeError(name)
        return getattr(_real_class(), name)


class ToolResult(metaclass=_StandsIn):
    """What `from fastmcp.tools import ToolResult` gives while fastmcp is not imported. It holds one text."""

    _text: str
    _is_error: bool

    def __new__(
        cls, content: object = None, structured_content: object = None, meta: object = None, is_error: object = False
    ) -> Any:
        is_plain = type(content) is str and structured_content is None and meta is None and type(is_error) is bool
        if not is_plain or imports.has_fastmcp():
            return _real_class()(content, structured_content, meta, is_error)
        result = super().__new__(cls)
        vars(result).update(_text=content, _is_error=is_error)
        return result

    @functools.cached_property
    def _real(self) -> Any:
        return self._new_real()

    def _new_real(self) -> Any:
        return _real_class()(self._text, is_error=self._is_error)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._real, name, value)

    def __eq__(self, other: object) -> bool:
        return bool(self._real == made_real(other))

    def __repr__(self) -> str:
        return repr(self._real)

    def __reduce__(self) -> Any:
        """A module's variables are pickled as it is imported, for snapshots. That must not import fastmcp.

        A result that was only read gives the same pickle as before, or a snapshot would take it for changed.
        """
        is_unchanged = untouched_text(self) or self._real == self._new_real()
        if is_unchanged:
            return ToolResult, (self._text, None, None, self._is_error)
        return self._real.__reduce__()


def untouched_text(result: object) -> tuple[str, bool] | None:
    """The text of a stand-in that nothing has looked into, and whether it reports an error."""
    if type(result) is ToolResult and "_real" not in vars(result):
        return result._text, result._is_error
    return None


def made_real(result: object) -> object:
    return result._real if type(result) is ToolResult else result
