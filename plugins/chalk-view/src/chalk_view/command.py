"""`chalk view`."""

import os
import signal
import sys
import tempfile
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from chalk.cli import echo, note
from chalk.sdk import UsageError, find_project
from chalk_view.library import Library
from chalk_view.pages import write_static
from chalk_view.server import Server


def view(
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="A folder of batches, one batch or one run. Default: runs/.")
    ] = None,
    output: Annotated[Path | None, Option(metavar="FILE", help="Write one static page, and serve nothing.")] = None,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", show_default=False, help="Default: a free one.")] = 0,
    no_open: Annotated[bool, Option("--no-open", help="Print the address, and start no browser.")] = False,
) -> None:
    """Read results and transcripts in the browser. The page follows runs that are still going."""
    folder = folder or find_project(Path.cwd()) / "runs"
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Name one that holds runs, or make some with `chalk run`.")
    library = Library(folder.resolve())
    if output:
        if not library.batches():
            raise UsageError(f"{folder} holds no runs. Name a folder that does, or make some with `chalk run`.")
        write_static(library, output)
        echo(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB).")
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the private folder is removed
    with Server(library, port) as server, tempfile.TemporaryDirectory(prefix="chalk-view-") as private:
        echo(server.url)
        note(f"Showing {folder} to whoever has that address, on this machine only. Ctrl-C stops it.")
        if not no_open and _has_screen():
            _open_browser(server.url, Path(private))
        server.serve_forever()


def _has_screen() -> bool:
    # Without one, `webbrowser` would start a text browser in this terminal.
    return sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


def _open_browser(url: str, private: Path) -> None:
    # Every local user can read a browser's arguments, so the secret address reaches it in a file.
    door = private / "open.html"
    door.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={url}">')
    threading.Thread(target=webbrowser.open, args=(door.as_uri(),), daemon=True).start()
