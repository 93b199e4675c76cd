"""A task's wish for the internet, set against what the user has consented to."""

import fnmatch
import re
from collections.abc import Iterable

from chalk.sdk import Settings, UsageError
from chalk_harbor.config import Config, Network, StepConfig

_DOWNLOADS = re.compile(
    r"^[^#\n]*?\b((?:apt-get|apt|apk|dnf|yum|pip3?|npm|conda|cargo|gem) (?:-\S+ )*(?:install|add|ci)\b(?!.*--no-index)"
    r"|uvx\b|(?:curl|wget|git clone)\b(?=.*\bhttps://(?!localhost|127\.)))",
    re.MULTILINE,
)


def granted(config: Config, test_scripts: Iterable[str], settings: Settings) -> list[str]:
    """The hosts that the task may reach. A wish that the user has not consented to is refused."""
    environment = config.environment
    legacy = {None: None, True: "public", False: "no-network"}[environment.allow_internet]
    base = environment if environment.network_mode else Network.model_validate({"network_mode": legacy})
    wishes = [
        next((each for each in (*own, base) if each.network_mode), base)
        for step in config.steps or [StepConfig(name="")]
        for own in ((step.agent, config.agent), (step.verifier, config.verifier))
    ]
    if settings.harbor_offline:
        return []
    # Saying nothing means the public internet.
    if len({(wish.network_mode or "public", *sorted(wish.allowed_hosts)) for wish in wishes}) > 1:
        raise _refusal("Chalk does not support a network_mode that differs between the agent, the verifier or steps")
    allow: list[str] = settings.allow
    if wishes[0].network_mode in ("allowlist", "no-network"):
        hosts = wishes[0].allowed_hosts
        if missing := [host for host in hosts if not any(_covers(rule, host) for rule in allow)]:
            raise _refusal(f"It wishes to reach {', '.join(missing)}. To consent, add them to the setting `allow`")
        return hosts
    if not allow:
        consent = "To consent, list its hosts in the setting `allow`, or set CHALK_ALLOW='*' for any public one"
        if any(wish.network_mode for wish in wishes):
            raise _refusal(f"It wishes for the internet. {consent}")
        # Most tasks that say nothing need nothing. These would score 0 whatever the student did.
        for download in filter(None, map(_DOWNLOADS.search, test_scripts)):
            raise _refusal(f"Its tests run `{download[1]}`, which needs the internet. {consent}")
    return allow


def _covers(rule: str, host: str) -> bool:
    # The gateway lets a listed address be a private one, so no pattern is consent to an address.
    is_name = re.fullmatch(r"[\w*.-]+\.[a-z][\w-]*", host.lower()) is not None
    return rule.lower() == host.lower() or (is_name and fnmatch.fnmatchcase(host.lower(), rule.lower()))


def _refusal(reason: str) -> UsageError:
    return UsageError(f"{reason}. To run it with no network, set CHALK_HARBOR_OFFLINE=1.")
