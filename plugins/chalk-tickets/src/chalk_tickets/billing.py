"""What pays for a run of tickets. It goes on unattended, so this is said before it starts."""

import contextlib
import math
import os

import chalk_gateway
from chalk.sdk import Agent, Settings, UsageError, trust
from chalk_tickets.ticket import SETTINGS, settings_in

_DIALECTS = ("anthropic", "openai")


def choose_billing(settings: Settings, agent: Agent) -> tuple[Settings, str]:
    """The settings to go by, and what to tell the person. That is empty for an agent with no model."""
    upstreams = {}
    for dialect in _dialects_of(settings, agent):
        with contextlib.suppress(UsageError):  # an agent that cannot do without one has said so by now
            upstreams[dialect] = chalk_gateway.require_credentials(settings, dialect)
    if not upstreams:
        return settings, ""
    payers = " or ".join(chalk_gateway.describe_credential(settings, dialect) for dialect in upstreams)
    is_subscription = all(upstream.subscription for upstream in upstreams.values())
    if is_subscription and not _is_budget_set(settings):
        settings = settings.replace(budget_usd=math.inf)  # the plan has limits of its own, and bills no dollars
    cap = "no cap in dollars" if math.isinf(settings.budget_usd) else f"a cap of ${settings.budget_usd:g}"
    message = f"Model calls use {payers}, with {cap} (`budget_usd`)."
    if is_subscription:
        message += " Costs are estimates of what an API key would pay."
    return settings, message


def _dialects_of(settings: Settings, agent: Agent) -> list[str]:
    own = getattr(agent, "api", None) or chalk_gateway.split_model(settings.model or "")[0]
    if own:
        return [own]
    if agent.runs_inside:
        return list(_DIALECTS)
    return []


def _is_budget_set(settings: Settings) -> bool:
    files = (settings.project / SETTINGS, trust.config_dir() / SETTINGS)
    return bool(os.environ.get("CHALK_BUDGET_USD")) or any("budget_usd" in settings_in(file) for file in files)
