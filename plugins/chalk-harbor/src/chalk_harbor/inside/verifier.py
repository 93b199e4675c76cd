"""Running `test.sh`, and deciding whether to believe the reward that it leaves."""

import contextlib
import json
import math
import os
import re
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from chalk import Score, SubmissionError
from chalk.subprocess import Account, Timer
from chalk_harbor.inside import TESTS, VERIFIER_LOGS, accounts, as_saved_on_unix, remove

_SCRIPT = Path(TESTS, "test.sh")
_LOGS = Path(VERIFIER_LOGS)
_JSON = _LOGS / "reward.json"
_TEXT = _LOGS / "reward.txt"
_OUTPUT = _LOGS / "test-stdout.txt"
_REWARD_REDIRECTION = re.compile(rb"""(> *["']?)/logs/verifier(?=/reward\.(?:txt|json))""")
_MAX_READ = 1 << 20
_MAX_OUTPUT = 16 << 10
_BAIT_S = 0.6
_TIMER_POLL_S = 0.1


def verify(account: Account, env: Mapping[str, str], workdir: Path, seconds: float) -> Score:
    """The student can break any part of this, so every failure is a 0."""
    details: dict[str, object] = {}
    try:
        bystanders = _activity()
        expects_json = bool(_tests_naming(_JSON.name))
        _empty_logs()
        with _rewards_moved_aside() as aside:
            _run_tests(account, env, workdir, seconds, details)
            had_company = bystanders != _activity()
            found = _latest_rewards(_trusted_folders(aside, had_company))
        if not found:
            raise SubmissionError(f"The tests left no reward in {_LOGS}.")
        if had_company or not expects_json:
            found.sort(key=_value)  # reward.json must not win where the student's code may have written it.
        if had_company and _value(found[0]) > 0 and _takes_the_bait():
            raise SubmissionError("A process that the student left running writes the reward or the tests.")
        metrics = {name: value for name, value in found[0].items() if name != "reward"}
        return Score(_value(found[0]), {"rewards": found[0], **details}, metrics)
    except (SubmissionError, OSError, subprocess.SubprocessError, RuntimeError) as error:
        return Score(0.0, {"reason": str(error), **details})
    finally:
        with contextlib.suppress(OSError):  # A later step must not see these.
            remove(Path(TESTS))
            _empty_logs()


def _run_tests(
    account: Account, env: Mapping[str, str], workdir: Path, seconds: float, details: dict[str, object]
) -> None:
    for path in filter(Path.is_file, Path(TESTS).glob("*.sh")):
        path.write_bytes(as_saved_on_unix(path.read_bytes()))
    _SCRIPT.chmod(0o755)
    with open(_OUTPUT, "xb+") as output:
        os.fchmod(output.fileno(), 0o666)
        process = accounts.start(account, ["bash", "-c", str(_SCRIPT)], env, output, workdir)
        late = threading.Event()
        ended = threading.Event()

        def keep_time() -> None:
            timer = Timer(seconds)
            while not ended.wait(_TIMER_POLL_S):
                if timer.is_up():
                    late.set()
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    return

        # `wait` with a timeout polls, and each moment after the tests end is one in which to swap the reward.
        threading.Thread(target=keep_time, daemon=True).start()
        process.wait()
        ended.set()
        start = max(0, os.fstat(output.fileno()).st_size - _MAX_OUTPUT)
        details["output"] = os.pread(output.fileno(), _MAX_OUTPUT, start).decode(errors="replace")
    if late.is_set():
        raise SubmissionError(f"The tests did not finish within {seconds:g} s.")


def _tests_naming(name: str) -> set[Path]:
    files = (path for path in Path(TESTS).rglob("*") if path.is_file() and path.stat().st_size < _MAX_READ)
    return {path for path in files if name.encode() in path.read_bytes()}


@contextlib.contextmanager
def _rewards_moved_aside() -> Iterator[Path | None]:
    """Have `test.sh` write to a folder that no lingering process can expect. None if that might change its result."""
    script = _SCRIPT.read_bytes()
    is_plain = script.count(b"reward.") == len(_REWARD_REDIRECTION.findall(script))
    if not is_plain or _tests_naming(_JSON.name) | _tests_naming(_TEXT.name) != {_SCRIPT}:
        yield None
        return
    with tempfile.TemporaryDirectory(prefix=".", dir=_LOGS.parent, ignore_cleanup_errors=True) as folder:
        os.chmod(folder, 0o777)
        _SCRIPT.write_bytes(_REWARD_REDIRECTION.sub(rb"\1" + folder.encode(), script))
        yield Path(folder)


def _trusted_folders(aside: Path | None, had_company: bool) -> list[Path]:
    """A process that ran beside the tests may have written to the usual folder."""
    if aside is None:
        return [_LOGS]
    return [aside] if had_company else [aside, _LOGS]


def _latest_rewards(folders: list[Path]) -> list[dict[str, float]]:
    """Those of `reward.json` and of `reward.txt`, each from the folder in which it was written last."""
    found = []
    for name in (_JSON.name, _TEXT.name):
        written = [folder / name for folder in folders if os.path.lexists(folder / name)]
        if written:
            found.append(_rewards(max(written, key=lambda path: path.lstat().st_ctime_ns)))
    return found


def _rewards(path: Path) -> dict[str, float]:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb", buffering=0) as file:
            text = (file.read(_MAX_READ) or b"").decode("utf-8-sig")
        given = json.loads(text) if path.name == _JSON.name else {"reward": float(text)}
        if given and all(math.isfinite(value) for value in given.values()):
            return {name: float(value) for name, value in given.items()}
    except (ValueError, TypeError, AttributeError, OverflowError):
        pass
    raise SubmissionError(f"{_LOGS / path.name} holds no finite reward.")


def _value(rewards: Mapping[str, float]) -> float:
    return rewards["reward"] if "reward" in rewards else statistics.mean(rewards.values())


def _activity() -> dict[str, list[bytes]]:
    """For each thread but the proctor's, what changes whenever it runs."""
    seen = {}
    for status in Path("/proc").glob("[0-9]*/task/*/status"):
        if status.parts[2] != "1":
            with contextlib.suppress(OSError):
                lines = status.read_bytes().splitlines()
                seen[str(status)] = [line for line in lines if b"ctxt_switches" in line]
                if any(line.startswith(b"State:\tR") for line in lines):  # It can run and never be switched out.
                    seen[str(status)].append(b"%d" % time.monotonic_ns())
    return seen


def _takes_the_bait() -> bool:
    """With no tests running, show a failing reward and then none, and see whether anything corrects that."""
    remove(_SCRIPT.parent)
    _SCRIPT.parent.mkdir()
    _SCRIPT.touch()
    for bait in ({_TEXT: b"0\n", _JSON: b'{"reward": 0}\n'}, {}):
        _empty_logs()
        for path, content in bait.items():
            with open(path, "xb") as file:
                os.fchmod(file.fileno(), 0o666)
                file.write(content)
        time.sleep(_BAIT_S)
        if any(os.path.lexists(path) and (not bait or _value(_rewards(path))) for path in (_JSON, _TEXT)):
            return True
    return list(_SCRIPT.parent.iterdir()) != [_SCRIPT] or _SCRIPT.lstat().st_size > 0


def _empty_logs() -> None:
    if _LOGS.is_symlink() or not _LOGS.is_dir():
        remove(_LOGS)
        _LOGS.mkdir(parents=True)
    _LOGS.chmod(0o777)
    for path in _LOGS.iterdir():
        remove(path)
