"""A file or a folder, sent over a stream: for each entry a JSON header, and for a file its bytes."""

import contextlib
import json
import os
import stat
from collections.abc import Callable, Collection

from chalk.protocol.channel import MAX_FRAME, Stream
from chalk.protocol.errors import Fault


async def send_tree(stream: Stream, source: str, skip: Collection[str], name: str = "") -> None:
    """Send `source`. Links below it stay links, and of a mode only the executable bit counts."""
    mode = os.lstat(source).st_mode if name else os.stat(source).st_mode
    if stat.S_ISDIR(mode):
        await stream.send_json({"name": name})
        for child in sorted(os.listdir(source)):
            if child not in skip:
                await send_tree(stream, f"{source}/{child}", skip, f"{name}/{child}")
    elif stat.S_ISLNK(mode):
        await stream.send_json({"name": name, "link": os.readlink(source)})
    elif stat.S_ISREG(mode):
        await stream.send_json({"name": name, "mode": 0o755 if mode & 0o100 else 0o644})
        with open(source, "rb", buffering=0) as file:
            while chunk := file.read(MAX_FRAME):
                await stream.send(chunk)
        await stream.send(b"")
    else:
        raise Fault(f"{source} is not a file, a folder or a link, so it cannot enter a sandbox.")


async def receive_tree(
    stream: Stream, target: str, owner: Callable[[], contextlib.AbstractContextManager[None]]
) -> None:
    """Write what `send_tree` sent at `target`, creating each entry inside `owner()`.

    Only a sandbox calls this: the names are believed.
    """
    async for header in stream:
        entry = json.loads(header)
        path = target + entry["name"]
        with owner():
            if entry.keys() == {"name"}:
                os.makedirs(path, exist_ok=True)
                continue
            if not entry["name"]:
                os.makedirs(os.path.dirname(path), exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
            if "link" in entry:
                os.symlink(entry["link"], path)
                continue
            fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, entry["mode"])
        with open(fd, "wb") as file:
            while chunk := await stream.receive():
                file.write(chunk)
