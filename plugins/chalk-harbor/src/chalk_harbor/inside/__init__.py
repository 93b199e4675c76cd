"""What runs in the sandbox. It needs only the standard library and the proctor's base."""

TESTS = "/tests"
SOLUTION = "/solution"
VERIFIER_LOGS = "/logs/verifier"
ACCOUNT = "/.chalk/tmp/account.json"


def as_saved_on_unix(script: bytes) -> bytes:
    """bash cannot run a script that was saved with a BOM or with CRLF."""
    script = script.removeprefix(b"\xef\xbb\xbf")
    return script.replace(b"\r\n", b"\n") if script.partition(b"\n")[0].endswith(b"\r") else script
