"""Arguments that fit a tool's JSON schema."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Schema = Mapping[str, Any]

_FILLERS = {"integer": 1, "number": 1, "boolean": False, "string": "1"}


def inlined(schema: Any, definitions: Schema | None = None) -> Any:
    """The schema with no references. A type that holds itself is followed once."""
    if isinstance(schema, list):
        return [inlined(each, definitions) for each in schema]
    if not isinstance(schema, dict):
        return schema
    definitions = dict(schema.get("$defs", {}) if definitions is None else definitions)
    reference = schema.get("$ref")
    if isinstance(reference, str):
        return inlined(definitions.pop(reference.rpartition("/")[2], {"type": "null"}), definitions)
    return {key: inlined(value, definitions) for key, value in schema.items() if key != "$defs"}


def filled(schema: Schema, given: Any = None) -> Any:
    """`given`, with something harmless for whatever the schema needs and it lacks."""
    form = _forms(schema)[0]
    if form.get("type") == "object" and isinstance(given, dict | None):
        properties = form.get("properties", {})
        return {name: filled(properties.get(name, {})) for name in form.get("required", ())} | (given or {})
    if given is not None:
        return given
    choices = _choices(form)
    if choices:
        return choices[0]
    if form.get("type") == "array":
        return [filled(each) for each in form.get("prefixItems", ())]
    return _FILLERS.get(form.get("type", "string"))


def variations(schema: Schema, usual: Any, texts: Sequence[str], words: list[str]) -> Iterator[Any]:
    """`usual`, with each of `texts` in turn in each place that takes text, and `words` as each list."""
    for form in _forms(schema):
        kind = form.get("type", "string")
        base = filled(form, usual)
        if kind == "string" and not _choices(form):
            yield from texts
        elif kind == "object":
            yield from _of_object(form, base if isinstance(base, dict) else filled(form), texts, words)
        elif kind == "array":
            yield from _of_array(form, base if isinstance(base, list) else filled(form), texts, words)


def _of_object(form: Schema, base: dict[str, Any], texts: Sequence[str], words: list[str]) -> Iterator[Any]:
    for name, about in form.get("properties", {}).items():
        for each in variations(about, base.get(name), texts, words):
            yield base | {name: each}
    extra = form.get("additionalProperties")
    if not extra:
        return
    about = extra if isinstance(extra, dict) else {}
    value = filled(about, next(iter(base.values()), None))
    for text in texts:
        yield base | {text: value}
    for name in base or ["probe"]:
        for each in variations(about, base.get(name), texts, words):
            yield base | {name: each}


def _of_array(form: Schema, base: list[Any], texts: Sequence[str], words: list[str]) -> Iterator[Any]:
    if "prefixItems" in form:
        for index, about in enumerate(form["prefixItems"][: len(base)]):
            for each in variations(about, base[index], texts, words):
                yield [*base[:index], each, *base[index + 1 :]]
        return
    for each in variations(form.get("items") or {}, next(iter(base), None), texts, words):
        yield [each]
    yield words


def _forms(schema: Schema) -> Sequence[Schema]:
    return schema.get("anyOf") or schema.get("oneOf") or [schema]


def _choices(form: Schema) -> Sequence[Any]:
    return [form["const"]] if "const" in form else form.get("enum", ())
