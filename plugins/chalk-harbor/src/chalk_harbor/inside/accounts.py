"""Running a command as one of the image's users."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from chalk.subprocess import Account


def proctor_env_for(account: Account) -> dict[str, str]:
    """The proctor's variables that make this user the student."""
    return {"CHALK_DEMOTE_ID": str(account.uid), "CHALK_DEMOTE_GROUPS": " ".join(map(str, account.groups))}


def start(
    account: Account, argv: Sequence[str], env: Mapping[str, str], output: IO[bytes], cwd: Path | None = None
) -> "subprocess.Popen[bytes]":
    preexec = account.make_preexec()
    return subprocess.Popen(
        argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output, preexec_fn=preexec
    )
