"""The test files' real text. On the disk, where the code under test could read it, they are redacted."""

from __future__ import annotations

import ast
import contextlib
import linecache
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from typing import Any

import pytest
from _pytest.assertion import rewrite


class Sources:
    def __init__(self, texts: dict[str, str]) -> None:
        self._texts = texts

    def install(self) -> None:
        """Have pytest and Python compile the real text, and show it in a failure's traceback."""
        rewrite_asserts = rewrite.rewrite_asserts
        source_to_code = SourceFileLoader.source_to_code
        getrepr = pytest.ExceptionInfo.getrepr

        def rewrite_real_text(tree: ast.Module, source: bytes, path: str | None = None, *rest: Any) -> None:
            if path in self._texts:
                source = self._texts[path].encode()
                tree.body = ast.parse(self._texts[path], path).body
            rewrite_asserts(tree, source, path, *rest)

        def compile_real_text(loader: Any, source: Any, path: Any, *rest: Any, **options: Any) -> Any:
            return source_to_code(loader, self._texts.get(str(path), source), path, *rest, **options)

        def describe_with_real_text(*arguments: Any, **options: Any) -> Any:
            with self.shown():
                return getrepr(*arguments, **options)

        vars(rewrite)["rewrite_asserts"] = rewrite_real_text
        SourceFileLoader.source_to_code = compile_real_text  # type: ignore[method-assign, assignment]
        pytest.ExceptionInfo.getrepr = describe_with_real_text  # type: ignore[method-assign]

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        """During this block, `linecache` and `inspect` give the real text."""
        for path, text in self._texts.items():
            linecache.cache[path] = (len(text), None, [f"{line}\n" for line in text.split("\n")], path)
        try:
            yield
        finally:
            for path in self._texts:
                linecache.cache.pop(path, None)
