"""The page as one document. The static file is the served page, followed by every answer that it could ask for."""

import base64
import hashlib
import html
import re
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from string import Template

from chalk.sdk import UsageError, to_json
from chalk_view.library import Library

_SOURCES = files("chalk_view") / "page"
_MODULES = (
    "dom", "format", "source", "place", "table", "plots", "text", "diff", "events", "changes", "transcript", "summary",
    "lists", "findings", "tickets", "batch", "batches", "main",
)  # fmt: skip
_STYLES = ("base", "batch", "transcript")


def opening(*, live: bool) -> str:
    """The page without data. Its policy allows this one script and this one style, and no way to make more."""
    # Joined, the modules share one scope, so their imports are dropped.
    script = re.sub(r"(?m)^import .*\n", "", "".join(_read(f"{name}.js") for name in _MODULES))
    style = "".join(_read(f"{name}.css") for name in _STYLES)
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ) + "; connect-src 'self'" * live
    return Template(_read("index.html")).substitute(policy=policy, script=script, style=style)


def write_static(library: Library, output: Path) -> None:
    try:
        with tempfile.TemporaryDirectory(dir=output.parent, prefix=".chalk-view-") as drafts:
            draft = Path(drafts, "page.html")
            with open(draft, "w", encoding="utf-8") as file:
                file.write(opening(live=False))
                for question, answer in _documents(library):
                    key, data = html.escape(to_json(question)), to_json(answer).replace("<", "\\u003c")
                    file.write(f'<script type="application/json" data-key="{key}">{data}</script>\n')
            draft.replace(output)
    except OSError as error:
        raise UsageError(f"Cannot write {output}: {error.strerror}.") from None


def _documents(library: Library) -> Iterator[tuple[list[object], object]]:
    yield ["batches"], (batches := library.batches())
    for batch in (each["id"] for each in batches):
        yield ["summary", batch], library.summary(batch)
        yield ["batch", batch], (whole := library.batch(batch))
        for run in (each["id"] for each in whole["runs"]):
            yield ["changes", batch, run], library.changes(batch, run)
            for file in library.tries(batch, run):
                offset, more = 0, True
                while more:
                    part = library.transcript(batch, run, file, offset)
                    yield ["run", batch, run, file, offset], part
                    offset, more = part["offset"], part["more"]


def _read(name: str) -> str:
    return (_SOURCES / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
