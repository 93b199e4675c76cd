"""Asking this machine's programs about themselves."""

import subprocess


def output_of(*command: str) -> str:
    """What a program says of the user's settings, if it is installed.

    It runs outside the project, whose files could have it start another program.
    """
    try:
        ran = subprocess.run(
            command, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=30, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return ran.stdout.strip()
