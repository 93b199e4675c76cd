"""The student's account in a sandbox."""


def account_lines(uid: int, gid: int, home: str) -> dict[str, str]:
    """The line that each file must start with. An image may have given these ids other names, and the first wins."""
    return {"/etc/passwd": f"student:x:{uid}:{gid}::{home}:/bin/bash\n", "/etc/group": f"student:x:{gid}:\n"}
