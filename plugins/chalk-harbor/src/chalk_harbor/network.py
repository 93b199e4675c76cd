"""The network that a task asks for, set against what the user has consented to."""

import fnmatch
import re

from chalk.sdk import Settings, UsageError
from chalk_harbor.config import Network

_DOWNLOADS = re.compile(
    r"^[^#\n]*?\b((?:apt-get|apt|apk|dnf|yum|pip3?|npm|conda|cargo|gem) (?:-\S+ )*(?:install|add|ci)\b(?!.*--no-index)"
    r"|uvx\b|(?:curl|wget|git clone)\b(?=.*\bhttps://(?!localhost|127\.)))",
    re.MULTILINE,
)


def granted(policies: list[Network], settings: Settings, script: str = "") -> list[str]:
    """The hosts that one phase may reach, by the first policy that says anything. `script` is what then runs."""
    if settings.network == "none" or settings.harbor_offline:
        return []
    allow: list[str] = settings.allow
    if settings.network == "task":
        allow = list(dict.fromkeys([*allow, "*"]))
    policy = next((each for each in policies if each.network_mode), Network())
    if policy.network_mode == "no-network":
        return []
    if policy.network_mode == "allowlist":
        missing = [host for host in policy.allowed_hosts if not any(_covers(rule, host) for rule in allow)]
        if not all(_covers("*", host) for host in missing):
            raise _refusal(f"It asks to reach {', '.join(missing)}", "add them to the setting `allow`")
        if missing:
            raise _refusal(f"It asks to reach {_some_of(missing)}")
        return [f"[{host}]" if ":" in host and "/" not in host else host for host in policy.allowed_hosts]
    if not allow and policy.network_mode == "public":
        raise _refusal("It asks for the internet")
    # Saying nothing means the internet too, yet most such tasks need none. These would score 0 without it.
    download = None if allow else _DOWNLOADS.search(script)
    if download:
        raise _refusal(f"It runs `{download[1]}`, which needs the internet")
    return allow


def _some_of(hosts: list[str]) -> str:
    return hosts[0] if len(hosts) == 1 else f"{hosts[0]} and other hosts"


def _covers(rule: str, host: str) -> bool:
    # The gateway lets a listed address be a private one, so no pattern is consent to an address.
    is_name = re.fullmatch(r"[\w*.-]+\.[a-z][\w-]*", host.lower()) is not None
    return rule.lower() == host.lower() or (is_name and fnmatch.fnmatchcase(host.lower(), rule.lower()))


def _refusal(reason: str, consent: str = "pass --network task, or list hosts in the setting `allow`") -> UsageError:
    return UsageError(f"{reason}. To consent, {consent}. To run it offline, pass --network none.")
