"""An image's file system, unpacked once, for `--backend local --image NAME`."""

import asyncio
import os
import stat
import subprocess
from pathlib import Path

from chalk.sdk import Fault, Image, SandboxSpec, Settings, cached, engine_image
from chalk_sandbox_local import ids
from chalk_sandbox_local.warm.messages import ID_COUNT


async def unpacked(spec: SandboxSpec, settings: Settings) -> tuple[Path, Image]:
    """The image that `spec` names and its root, from the first backend that has it."""
    async with engine_image(spec, settings) as image:
        return await asyncio.to_thread(_unpack, image), image


def _unpack(image: Image) -> Path:
    def build(root: Path) -> None:
        archive = root.parent / "image.tar"
        image.export(archive)
        command = ["tar", "-xpf", str(archive), "-C", str(root), "--numeric-owner", "--anchored"]
        done = subprocess.run([*command, "--exclude=dev/*", "--exclude=./dev/*"], capture_output=True, check=False)
        if done.returncode:
            raise Fault(f"The image could not be unpacked: {done.stderr.decode(errors='replace')[-500:]}")
        if ids.base():  # An ordinary user's files all belong to the sandbox's root, which is that user.
            _shift_owners(root, ids.base())

    return cached("image", (image.id, ids.base(), "with setuid"), build, keep_modes=True)


def _shift_owners(root: Path, base: int) -> None:
    """Give each file to the host's id for its owner in the sandbox."""
    for folder, folders, files in os.walk(root):
        for name in folders + files:
            path = os.path.join(folder, name)
            info = os.lstat(path)
            if info.st_uid >= base:  # It is a hard link to a file that has been shifted already.
                continue
            os.lchown(path, base + info.st_uid % ID_COUNT, base + info.st_gid % ID_COUNT)
            if info.st_mode & (stat.S_ISUID | stat.S_ISGID):  # A change of owner clears these.
                os.chmod(path, info.st_mode)
