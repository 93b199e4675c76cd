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
    if isinstance(reference := schema.get("$ref"), str):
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
    if choices := _choices(form):
        return choices[0]
    if form.get("type") == "array":
        return [filled(each) for each in form.get("prefixItems", ())]
    return _FILLERS.get(form.get("type", "string"))


def variations(schema: Schema, usual: Any, texts: Sequence[str], words: list[str]) -> Iterator[Any]:
    """`usual`, with each of `texts` in turn in each place that takes text, and `words` as each list."""
    for form in _forms(schema):
        kind, base = form.get("type", "string"), filled(form, usual)
        if kind == "string" and not _choices(form):
            yield from texts
        elif kind == "object":
            base = base if isinstance(base, dict) else filled(form)
            for name, about in form.get("properties", {}).items():
                yield from (base | {name: each} for each in variations(about, base.get(name), texts, words))
            if extra := form.get("additionalProperties"):
                about = extra if isinstance(extra, dict) else {}
                value = filled(about, next(iter(base.values()), None))
                yield from (base | {text: value} for text in texts)
                for name in base or ["probe"]:
                    yield from (base | {name: each} for each in variations(about, base.get(name), texts, words))
        elif kind == "array":
            base = base if isinstance(base, list) else filled(form)
            for n, about in enumerate(form.get("prefixItems", ())[: len(base)]):
                yield from ([*base[:n], each, *base[n + 1 :]] for each in variations(about, base[n], texts, words))
            if "prefixItems" not in form:
                yield from (
                    [each] for each in variations(form.get("items") or {}, next(iter(base), None), texts, words)
                )
                yield words


def _forms(schema: Schema) -> Sequence[Schema]:
    return schema.get("anyOf") or schema.get("oneOf") or [schema]


def _choices(form: Schema) -> Sequence[Any]:
    return [form["const"]] if "const" in form else form.get("enum", ())
