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
from typing import NamedTuple

import ray

from chalk import Repo
from chalk.sdk import Job, TaskSpec, UsageError, cached, layout, private_files

_TOP = "content"
_Filter = Callable[[tarfile.TarInfo], tarfile.TarInfo | None]


class PackedPath(NamedTuple):
    """A file or folder of the driver's, as a tar archive in Ray's object store."""

    digest: str
    archive: "ray.ObjectRef[bytes]"
    inside: str = ""

    def unpack(self) -> Path:
        def build(folder: Path) -> None:
            with tarfile.open(fileobj=io.BytesIO(ray.get(self.archive))) as archive:
                archive.extractall(folder, filter="tar")

        return cached("ray", self.digest, build, keep_modes=True) / _TOP / self.inside


class PackedJob(NamedTuple):
    """A job whose task can be rebuilt on any node."""

    job: Job
    task: bytes
    paths: list[PackedPath]
    repo: PackedPath | None
    script: PackedPath | None

    def unpack(self, folder: Path) -> Job:
        task = _PathUnpickler(self.task, self.paths).load()
        settings = self.job.settings
        if self.repo:
            task = dataclasses.replace(task, repo=Repo(str(self.repo.unpack())))
        if self.script:
            settings = settings.replace(agent_options=settings.agent_options | {"file": str(self.script.unpack())})
        # `source` only says what to hide, which matters where a node shares the driver's disk.
        return Job(dataclasses.replace(task, source=self.job.task.source), settings, folder, self.job.number)


class _PathUnpickler(pickle.Unpickler):
    """Puts this node's copy in the place of each path."""

    def __init__(self, pickled: bytes, paths: list[PackedPath]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._paths = paths

    def persistent_load(self, index: int) -> Path:
        return self._paths[index].unpack()


class _PathPickler(pickle.Pickler):
    """Finds every path in a task, wherever its loader put it."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.paths: list[Path] = []

    def persistent_id(self, value: object) -> int | None:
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

    def pack(self, job: Job) -> PackedJob:
        task = job.task
        pickled = io.BytesIO()
        pickler = _PathPickler(pickled)
        pickler.dump(dataclasses.replace(task, source=None))
        paths = [self._pack_path(path, task) for path in pickler.paths]

        repo = None
        if task.repo and os.path.exists(task.repo.source):
            repo = self._history(task.repo)
        script = None
        script_file = job.settings.agent_options.get("file")
        if script_file:
            script = self._data(Path(str(script_file)))
        bare = dataclasses.replace(job, task=type(task)(task.id, task.target, source=task.source))
        return PackedJob(bare, pickled.getvalue(), paths, repo, script)

    def _pack_path(self, path: Path, task: TaskSpec) -> PackedPath:
        dockerfiles = [each.dockerfile for each in (task, *task.course.judges_tasks(task))]
        dockerfiles += [service.dockerfile for service in task.services]
        if any(path is dockerfile for dockerfile in dockerfiles):
            pack_context = self._code if path.parent == task.source else self._data
            return pack_context(path.parent)._replace(inside=path.name)
        if path is task.student_data or path is task.root_data:
            return self._data(path, layout.NOT_DATA)  # A venv can be gigabytes.
        if path is task.code:
            return self._code(path)
        return self._data(path)


def _code(folder: Path) -> PackedPath:
    """Code, or a whole project as a build context: the user's own working folder, which holds more than a run needs."""

    def keep(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        path = folder / Path(entry.name).relative_to(_TOP)
        if private_files.is_private(path, folder) or private_files.is_dotenv(path.name):
            return None
        return entry

    return _put(folder, keep)


def _data(path: Path, skip: tuple[str, ...] = ()) -> PackedPath:
    """Data, which cannot lose a file without changing the task."""

    def keep(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        file = path / Path(entry.name).relative_to(_TOP)
        if file != path and file.name in skip:
            return None
        if private_files.is_dotenv(file.name) and not entry.isdir():
            raise UsageError(f"Chalk sends no .env file to a cluster. Remove {file}, or write it in `setup()`.")
        return entry

    return _put(path, keep)


def _history(repo: Repo) -> PackedPath:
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
        return _put(Path(bare))


def _put(path: Path, keep: _Filter = lambda entry: entry) -> PackedPath:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(path.resolve(), _TOP, filter=lambda entry: _normalized(keep(entry)))
    return PackedPath(hashlib.sha256(packed.getbuffer()).hexdigest(), ray.put(packed.getvalue()))


def _normalized(entry: tarfile.TarInfo | None) -> tarfile.TarInfo | None:
    """The same content must give the same digest, so that a node's copy serves later batches too."""
    if entry:
        entry.uid = entry.gid = 0
        entry.uname = entry.gname = ""
        # A file keeps its time, because bytecode is checked against that of its source.
        entry.mtime = 0 if entry.isdir() else int(entry.mtime)
    return entry
