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
from chalk.sdk import UsageError, find_project, newest_first
from chalk_view.library import Library
from chalk_view.pages import write_static
from chalk_view.server import Server

_PATHS_HELP = "A project, a folder of batches, one batch or one run. Two batches are compared. Default: runs/."


def view(
    paths: Annotated[list[Path] | None, Argument(metavar="[DIR]...", help=_PATHS_HELP)] = None,
    output: Annotated[Path | None, Option(metavar="FILE", help="Write one static page, and serve nothing.")] = None,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", show_default=False, help="Default: a free one.")] = 0,
    no_open: Annotated[bool, Option("--no-open", help="Print the address, and start no browser.")] = False,
) -> None:
    """Read results and transcripts in the browser. The page follows runs that are still going."""
    folders = [_folder_for(path) for path in paths] if paths else [_default_folder()]
    named = " and ".join(map(str, folders))
    library = Library(*dict.fromkeys(folder.resolve() for folder in folders))
    if output:
        if not library.batches():
            raise UsageError(f"{named} holds no runs. Name a folder that does, or make some with `chalk run`.")
        write_static(library, output)
        echo(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB).")
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the private folder is removed
    with Server(library, port) as server, tempfile.TemporaryDirectory(prefix="chalk-view-") as private:
        echo(server.url)
        note(f"Showing {named} to whoever has that address, on this machine only. Ctrl-C stops it.")
        if not no_open and _has_screen():
            _open_browser(server.url, Path(private))
        server.serve_forever()


def _default_folder() -> Path:
    """It need not exist yet: the page shows the first runs when they come."""
    return find_project(Path.cwd()) / "runs"


def _folder_for(path: Path) -> Path:
    """A file stands for its folder, as other commands print the paths of files.

    A project stands for its runs/, unless `--out` has put batches beside that.
    """
    if path.is_file():
        path = path.parent
    if not path.is_dir() and path.resolve() != _default_folder().resolve():
        raise UsageError(f"{path} is not a folder. Name one that holds runs, or make some with `chalk run`.")
    is_project = find_project(path.resolve() / "runs") == path.resolve()
    if is_project and (path / "runs").is_dir() and not newest_first(path):
        return path / "runs"
    return path


def _has_screen() -> bool:
    # Without one, `webbrowser` would start a text browser in this terminal.
    return sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


def _open_browser(url: str, private: Path) -> None:
    # Every local user can read a browser's arguments, so the secret address reaches it in a file.
    door = private / "open.html"
    door.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={url}">')
    threading.Thread(target=webbrowser.open, args=(door.as_uri(),), daemon=True).start()
