"""The rules that tools, steps and configs must follow. `chalk check` and the proctor both apply them."""

import importlib
import inspect
import math
import os
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from chalk.author.deferred import ToolResult
from chalk.author.task import Step
from chalk.author.tool import ToolBase, configured_tools
from chalk.protocol.errors import UsageError, describe, unknown
from chalk.protocol.mcp import ToolOutput


def source_of(module: str) -> str:
    """A module as its author knows it."""
    return f"src/{module.replace('.', '/')}.py" if module.startswith("environment.") else module


def is_chalks_own(tool: Any) -> bool:
    return bool(tool.__module__.startswith("chalk."))


def load_tool(name: str, target: str) -> Any:
    """The function or class at `target`, or an error that names the file and the rule."""
    module_name, _, attribute = target.partition(":")
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        message = f"{source_of(module_name)}: failed to import: {describe(error)}."
        if isinstance(error, ModuleNotFoundError):
            message += " Add what it needs to `dependencies` in pyproject.toml."
        raise UsageError(message) from error
    if not hasattr(module, attribute):
        raise UsageError(f"{source_of(module_name)}: the module must define an object called {attribute!r}.")
    tool = getattr(module, attribute)
    broken = _broken_rule(name, tool)
    if broken:
        raise UsageError(f"{source_of(module_name)}: {broken}.")
    return tool


def signature_of(tool: Any) -> tuple[Callable[..., Any], inspect.Signature]:
    """The function that a call to `tool` runs, and the parameters that the caller supplies."""
    if not inspect.isclass(tool):
        return tool, inspect.signature(tool)
    signature = inspect.signature(tool.__call__)
    return tool.__call__, signature.replace(parameters=list(signature.parameters.values())[1:])


def _broken_rule(name: str, tool: Any) -> str | None:
    if inspect.isclass(tool):
        if not any("__call__" in vars(base) for base in tool.__mro__):
            return f"the class {name} needs a __call__ method"
        broken = _broken_class_rule(name, tool)
        if broken:
            return broken
    elif not inspect.isfunction(tool):
        return f"{name} must be a function or a class with a __call__ method, not {type(tool).__name__}"
    function, signature = signature_of(tool)
    label = f"{name}.__call__" if inspect.isclass(tool) else name
    if not (function.__doc__ or "").strip():
        return f"{label} needs a docstring, which becomes the tool's description"
    try:
        hints = typing.get_type_hints(function)
    except Exception as error:
        return f"a type annotation of {label} cannot be resolved: {error}"
    for parameter in signature.parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            return f"the parameter {parameter.name!r} of {label} must be one that is passed by name"
        if parameter.name not in hints:
            return f"the parameter {parameter.name!r} of {label} needs a type annotation"
    returned = hints.get("return")
    if not (inspect.isclass(returned) and issubclass(returned, (ToolResult, ToolOutput))):
        return f"{label} needs a return annotation of ToolResult (from fastmcp.tools import ToolResult)"
    return None


def _broken_class_rule(name: str, tool: type) -> str | None:
    if _needs_arguments(tool):
        return f"the class {name} must be constructible with no arguments"
    if issubclass(tool, ToolBase) and not is_chalks_own(tool):
        from pydantic import BaseModel

        schema = getattr(tool, "config_schema", None)
        if not (inspect.isclass(schema) and issubclass(schema, BaseModel)):
            return f"the ToolBase subclass {name} needs a pydantic model as its config_schema"
        if tool.__name__ != name:
            return f"the class's name is the tool's name, so {tool.__name__} must be called {name}"
    return None


def _needs_arguments(tool: type) -> bool:
    if not any("__init__" in vars(base) for base in tool.__mro__[:-1]):
        return False
    parameters = inspect.signature(tool.__init__).parameters.values()  # type: ignore[misc]
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    required = [each for each in named if each.default is each.empty]
    return len(required) > 1  # The first is `self`.


def check_configs(known_tools: Collection[str]) -> None:
    for name in configured_tools():
        if name not in known_tools:
            raise UsageError(f"configure_tools() wrote a config for nothing. {unknown('tool', name, known_tools)}")


def check_steps(steps: Any) -> list[Step]:
    found: list[Step] = list(steps) if isinstance(steps, Iterable) else []
    if not found or not all(isinstance(step, Step) for step in found):
        raise UsageError("`steps` must be a list of one Step or more, or a method marked @property that returns one.")
    for number, step in enumerate(found, 1):
        if not isinstance(step.instructions, str) or not callable(step.judge):
            raise UsageError(f"Step {number} needs text as its instructions and a function as its judge.")
        plain_solution(step.solution, f"The solution of step {number}")
        if not hasattr(step.weight, "__float__") or not 0 <= step.weight < math.inf:
            raise UsageError(f"The weight of step {number} must be a number that is not negative, not {step.weight!r}.")
        if step.artifacts is not None:
            _check_artifacts(step, number)
    if not any(step.weight for step in found):
        raise UsageError("One step or more must have a weight above 0.")
    return found


def _check_artifacts(step: Step, number: int) -> None:
    paths = step.artifacts
    if not isinstance(paths, list | tuple) or not all(isinstance(path, str | os.PathLike) and path for path in paths):
        raise UsageError(f'The artifacts of step {number} must be a list of paths such as ["src/"], not {paths!r}.')
    for path in map(str, paths):
        if "*" in path or "\0" in path:
            raise UsageError(f"The artifact {path!r} of step {number} must be a file or a folder, and not a pattern.")
    # An imported task's services must live until its artifacts have been collected from them.
    is_imported = os.environ.get("CHALK_DEMOTE_ID") == "0"
    if step.keep_alive and not is_imported:
        raise UsageError(f"Step {number} has `artifacts`, so its judge cannot also have `keep_alive`.")


def plain_solution(solution: Any, what: str = "A solution") -> str | list[dict[str, object]] | None:
    if isinstance(solution, str | None):
        return solution
    check_script(solution, what)
    return [dict(entry) for entry in solution]


def check_script(entries: Any, what: str) -> None:
    if not isinstance(entries, list | tuple):
        raise UsageError(f"{what} must be a list of script entries.")
    for number, entry in enumerate(entries, 1):
        match entry:
            case {"say": str()} if len(entry) == 1:
                pass
            case {"tool": str(), **rest} if rest.keys() <= {"arguments"} and isinstance(
                rest.get("arguments", {}), Mapping
            ):
                pass
            case _:
                raise UsageError(
                    f'{what}: entry {number} must be {{"tool": NAME, "arguments": {{...}}}} or {{"say": TEXT}}.'
                )
