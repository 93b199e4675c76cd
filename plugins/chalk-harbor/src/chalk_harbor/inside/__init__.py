"""What runs in the sandbox. It needs only the standard library and the proctor's base."""

import shutil
from pathlib import Path

TESTS = "/tests"
SOLUTION = "/solution"
VERIFIER_LOGS = "/logs/verifier"
ARTIFACT_LOGS = "/logs/artifacts"
COLLECTED = "/.chalk-artifacts"
ACCOUNT = "/.chalk/tmp/account.json"
TOOLCHAIN = "/.chalk/tmp/toolchain.json"


def as_saved_on_unix(script: bytes) -> bytes:
    """bash cannot run a script that was saved with a BOM or with CRLF."""
    script = script.removeprefix(b"\xef\xbb\xbf")
    return script.replace(b"\r\n", b"\n") if script.partition(b"\n")[0].endswith(b"\r") else script


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
