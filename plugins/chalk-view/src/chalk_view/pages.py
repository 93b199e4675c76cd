"""The page as one document. The static file is the served page, followed by the answers that it may ask for."""

import base64
import hashlib
import html
import itertools
import re
import tempfile
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from string import Template

from chalk.sdk import UsageError, to_json
from chalk_view.library import Library

Document = tuple[list[object], object]
"""A question that the page may ask, and its answer."""

_SOURCES = files("chalk_view") / "page"
# A module comes after those that it uses while it loads.
_MODULES = (
    "dom", "format", "source", "place", "marks", "outline", "text", "diff", "events", "story", "finder", "changes",
    "table", "reader", "transcript", "plots", "summary", "listing", "lists", "findings", "tickets", "hits", "matches",
    "comparison", "batch", "batches", "main",
)  # fmt: skip
_MOST_COMPARED = 6
_STYLES = ("base", "batch", "transcript")


def opening(*, live: bool) -> str:
    """The page without data. Its policy allows this one script and this one style, and no way to make more."""
    # Joined, the modules share one scope, so their imports are dropped.
    script = re.sub(r"(?m)^import .*\n", "", "".join(_read(f"{name}.js") for name in _MODULES))
    style = "".join(_read(f"{name}.css") for name in _STYLES)
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    )
    if live:
        policy += "; connect-src 'self'"
    return Template(_read("index.html")).substitute(policy=policy, script=script, style=style)


def write_static(library: Library, output: Path) -> None:
    try:
        with tempfile.TemporaryDirectory(dir=output.parent, prefix=".chalk-view-") as drafts:
            draft = Path(drafts, "page.html")
            with open(draft, "w", encoding="utf-8") as file:
                file.write(opening(live=False))
                for question, answer in _documents(library):
                    key = html.escape(to_json(question))
                    data = to_json(answer).replace("<", "\\u003c")
                    file.write(f'<script type="application/json" data-key="{key}">{data}</script>\n')
            draft.replace(output)
    except OSError as error:
        raise UsageError(f"Cannot write {output}: {error.strerror}.") from None


def _documents(library: Library) -> Iterator[Document]:
    batches = library.batches()
    yield ["start"], library.start()
    yield ["batches"], batches
    for about in batches:
        yield from _documents_of_batch(library, about["id"])
    # The pairs grow with the square of the batches, so only the newest are compared.
    newest = [about["id"] for about in batches if about["kind"] == "batch"][:_MOST_COMPARED]
    for batch, against in itertools.permutations(newest, 2):
        yield ["comparison", batch, against], library.comparison(batch, against)


def _documents_of_batch(library: Library, batch: str) -> Iterator[Document]:
    whole = library.batch(batch)
    yield ["batch", batch], whole
    yield ["summary", batch], whole["summary"]
    if whole["about"]["kind"] != "ticket":
        yield ["scan", batch], library.scan(batch)
    for run in (each["id"] for each in whole["runs"]):
        yield ["changes", batch, run], library.changes(batch, run)
        for file in library.tries(batch, run):
            offset = 0
            has_more = True
            while has_more:
                part = library.transcript(batch, run, file, offset)
                yield ["run", batch, run, file, offset], part
                offset = part["offset"]
                has_more = part["more"]


def _read(name: str) -> str:
    return (_SOURCES / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
