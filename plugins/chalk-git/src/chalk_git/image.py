"""What the scripts need of a ticket's image."""

from chalk.sdk import Fault, Sandbox
from chalk_git.git import check_version

_CHECK_S = 600
_OLDEST_BASH = (5, 2)
# Any bash can run this.
_CHECK = """
echo "${BASH_VERSINFO[0]} ${BASH_VERSINFO[1]}"
for program; do command -v "$program" >/dev/null || echo "$program"; done
echo; git version || :
echo; printf %s "$PATH"
"""


async def check_image(sandbox: Sandbox) -> str:
    """Refuse an image that cannot run the scripts. Returns its PATH."""
    command = ["bash", "-c", _CHECK, "check", "git", "rm"]
    checked = await sandbox.run(command, cwd="/work", timeout_s=_CHECK_S)
    if not checked.ok:
        raise Fault(f"The sandbox's bash does not work. {checked.output[-2000:]}")
    report, _, rest = checked.stdout.partition("\n\n")
    git, _, search_path = rest.partition("\n\n")
    major, minor, *missing = report.split()
    if (int(major), int(minor)) < _OLDEST_BASH:
        raise Fault(f"The sandbox has bash {major}.{minor}, and tickets need 5.2 or newer. Choose a newer --image.")
    if missing:
        raise Fault(f"The sandbox has no {' or '.join(missing)} on its PATH. Install that, or choose an --image.")
    check_version(git, "The sandbox")
    return search_path
