"""A job's files, packed on the driver and unpacked once on each node."""

import dataclasses
import functools
import hashlib
import io
import os
import pickle
import subprocess
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import ray

from chalk import Repo
from chalk.sdk import BATCH, Job, UsageError, cached, layout

_TOP = "parcel"
_Filter = Callable[[tarfile.TarInfo], tarfile.TarInfo | None]


class Parcel(NamedTuple):
    """Stands for a path of the driver's."""

    digest: str
    archive: "ray.ObjectRef[bytes]"
    inside: str = ""

    def unpack(self) -> Path:
        def build(folder: Path) -> None:
            with tarfile.open(fileobj=io.BytesIO(ray.get(self.archive))) as archive:
                archive.extractall(folder, filter="tar")

        return cached("ray", self.digest, build, keep_modes=True) / _TOP / self.inside


class Shipment(NamedTuple):
    """A job whose task can be rebuilt on any node."""

    job: Job
    task: bytes
    parcels: list[Parcel]
    repo: Parcel | None
    script: Parcel | None

    def unpack(self, folder: Path) -> Job:
        reader = _Reader(io.BytesIO(self.task))
        reader.parcels = self.parcels
        task, settings = reader.load(), self.job.settings
        if self.repo:
            task = dataclasses.replace(task, repo=Repo(str(self.repo.unpack())))
        if self.script:
            settings = settings.replace(agent_options=settings.agent_options | {"file": str(self.script.unpack())})
        # `source` only says what to hide, which matters where a node shares the driver's disk.
        return Job(dataclasses.replace(task, source=self.job.task.source), settings, folder, self.job.number)


class _Reader(pickle.Unpickler):
    parcels: list[Parcel]

    def persistent_load(self, index: int) -> Path:
        return self.parcels[index].unpack()


class _Writer(pickle.Pickler):
    """Finds every path in a task, wherever its loader put it."""

    paths: list[Path]

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, Path):
            return None
        self.paths.append(value)
        return len(self.paths) - 1


class Packer:
    """Puts each folder in Ray's object store once."""

    def __init__(self) -> None:
        self._data = functools.cache(_data)
        self._code = functools.cache(_code)
        self._history = functools.cache(_history)

    def pack(self, job: Job) -> Shipment:
        task = job.task
        writer = _Writer(pickled := io.BytesIO())
        writer.paths = []
        writer.dump(dataclasses.replace(task, source=None))

        def parcel(path: Path) -> Parcel:
            dockerfiles = [each.dockerfile for each in (task, *task.course.judges_tasks(task))]
            dockerfiles += [service.dockerfile for service in task.services]
            if any(path is dockerfile for dockerfile in dockerfiles):
                context = self._code if path.parent == task.source else self._data
                return context(path.parent)._replace(inside=path.name)
            if path is task.student_data or path is task.root_data:
                return self._data(path, layout.NOT_DATA)  # a venv can be gigabytes
            return self._code(path) if path is task.code else self._data(path)

        repo = self._history(task.repo) if task.repo and os.path.exists(task.repo.source) else None
        script = job.settings.agent_options.get("file")
        bare = dataclasses.replace(job, task=type(task)(task.id, task.target, source=task.source))
        parcels = [parcel(path) for path in writer.paths]
        return Shipment(bare, pickled.getvalue(), parcels, repo, self._data(Path(str(script))) if script else None)


def _is_dotenv(name: str) -> bool:
    return (name + ".").startswith(".env.") and not name.endswith((".example", ".sample", ".template"))


def _code(folder: Path) -> Parcel:
    """Code, or a whole project as a build context: the user's own working folder, which holds more than a run needs."""

    def keep(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        path = folder / Path(entry.name).relative_to(_TOP)
        is_results = path == folder / "runs" or (entry.isdir() and (path / BATCH).exists())
        return None if is_results or path in (folder / ".git", folder / ".venv") or _is_dotenv(path.name) else entry

    return _put(folder, keep)


def _data(path: Path, skip: tuple[str, ...] = ()) -> Parcel:
    """Data, which cannot lose a file without changing the task."""

    def keep(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        file = path / Path(entry.name).relative_to(_TOP)
        if file != path and file.name in skip:
            return None
        if _is_dotenv(file.name) and not entry.isdir():
            raise UsageError(f"Chalk sends no .env file to a cluster. Remove {file}, or write it in `setup()`.")
        return entry

    return _put(path, keep)


def _history(repo: Repo) -> Parcel:
    """A bare repository of one commit and its ancestors, without the original's config, which may hold tokens."""

    def git(folder: str, *words: str) -> str:
        done = subprocess.run(["git", "-C", folder, *words], capture_output=True, text=True, check=False)
        if done.returncode:
            raise UsageError(f"{repo.commit} of {repo.source} cannot be sent to the cluster: {done.stderr.strip()}")
        return done.stdout.strip()

    commit = git(repo.source, "rev-parse", "--verify", "--end-of-options", f"{repo.commit}^{{commit}}")
    with tempfile.TemporaryDirectory() as bare:
        git(bare, "init", "--bare", "--template=", "--initial-branch=main")
        git(bare, "fetch", "--no-tags", "--update-shallow", "--no-write-fetch-head", repo.source, f"{commit}:main")
        return _put(Path(bare), None)


def _put(path: Path, keep: _Filter | None) -> Parcel:
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.add(path.resolve(), _TOP, filter=lambda entry: _timeless(keep(entry) if keep else entry))
    return Parcel(hashlib.sha256(packed.getbuffer()).hexdigest(), ray.put(packed.getvalue()))


def _timeless(entry: tarfile.TarInfo | None) -> tarfile.TarInfo | None:
    """The same content must give the same digest, so that a node's copy serves later batches too."""
    if entry:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        entry.mtime = 0 if entry.isdir() else int(entry.mtime)  # bytecode is checked against its source's time
    return entry
