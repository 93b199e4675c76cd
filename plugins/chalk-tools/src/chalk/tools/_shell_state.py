"""The commands with which a shell writes its state down for a snapshot, and takes it up again."""

import shlex

from chalk.subprocess import student_env

# These are the shell's own, or name ports that differ in each sandbox.
_NOT_CARRIED = (
    "BASH*|COMP_*|DIRSTACK|EPOCH*|EUID|FUNCNAME|GROUPS|HISTCMD|LINENO|PIPESTATUS|PPID|PWD|RANDOM|SECONDS|SHELLOPTS"
    "|SHLVL|SRANDOM|UID|_|__chalk*|*_proxy|*_PROXY"
)


def saving_to(path: str) -> str:
    """It runs in a subshell, so nothing of the student's shell changes."""
    inherited = " ".join(name for name in student_env() if name.isidentifier())
    return f"""(
    {{ set +eux; }} 2>/dev/null; IFS=$' \\t\\n'
    for __chalk_name in $(compgen -v); do
        case $__chalk_name in {_NOT_CARRIED}) ;; *) declare -p "$__chalk_name" ;; esac
    done
    for __chalk_name in {inherited}; do [[ -v $__chalk_name ]] || echo "unset $__chalk_name"; done
    declare -f
    alias -p
    printf 'builtin cd -- %q; OLDPWD=%q\\n' "$PWD" "$OLDPWD"
) >| {shlex.quote(path)} 2>/dev/null &&:"""


def loading_from(path: str) -> str:
    return f". {shlex.quote(path)} &>/dev/null"
