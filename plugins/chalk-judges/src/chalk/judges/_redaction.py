"""A test file without its inputs and expected values, for the disk, where the code under test can read it.

The rest stays, on the same lines. Honest code may hand a test's helper to a new process, which imports the file again,
or look at the source of a callback.
"""

import ast
from collections.abc import Iterator

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# If a redacted test were ever run, it must not pass.
_FAILS = b"assert 0"

_Redaction = tuple[ast.stmt | ast.expr, bytes]


def redacted(source: str) -> str:
    """Raises `SyntaxError` or `ValueError` if `source` cannot be read."""
    tree = ast.parse(source)
    redactions = list(_secrets_in(tree, is_in_test=False))
    redactions += _tables_of_cases(tree, [node for node, _ in redactions])
    lines = source.encode().split(b"\n")
    for node, text in sorted(redactions, key=lambda each: (each[0].lineno, each[0].col_offset), reverse=True):
        first = node.lineno - 1
        last = (node.end_lineno or node.lineno) - 1
        joined = lines[first][: node.col_offset] + text + lines[last][node.end_col_offset :]
        lines[first : last + 1] = [joined] + [b""] * (last - first)
    return b"\n".join(lines).decode()


def _secrets_in(parent: ast.AST, *, is_in_test: bool) -> Iterator[_Redaction]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, _FUNCTIONS) and node.name.startswith("test"):
            yield from ((decorator, b"id") for decorator in node.decorator_list)
            yield from _secrets_in(node, is_in_test=True)
        elif isinstance(node, ast.Assert):
            yield node, _FAILS if is_in_test else b"pass"
        elif is_in_test and isinstance(node, ast.stmt) and not _defines_code(node):
            yield node, _FAILS
        else:
            yield from _secrets_in(node, is_in_test=is_in_test and not isinstance(node, (*_FUNCTIONS, ast.ClassDef)))


def _defines_code(statement: ast.stmt) -> bool:
    return any(isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.Lambda)) for node in ast.walk(statement))


def _tables_of_cases(tree: ast.Module, secrets: list[ast.stmt | ast.expr]) -> Iterator[_Redaction]:
    """The values at the top of the file that only the redacted parts use."""
    gone = {node for secret in secrets for node in ast.walk(secret)}
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    used_by_the_rest = {name.id for name in names if name not in gone}
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                if name not in used_by_the_rest and not _defines_code(statement):
                    yield value, b"None"
