"""Registers the gateway and its settings."""

import functools
from typing import Any, Literal

from chalk.plugin import Entry, Setting, hookimpl

_condition = functools.partial(Setting, changes_scores=True)


@hookimpl
def chalk_services() -> list[Entry]:
    return [
        Entry("gateway", "chalk_gateway.service:open_gateway", "Model calls and allowed hosts, with no key inside.")
    ]


@hookimpl
def chalk_settings() -> list[Setting]:
    return [
        _condition(
            "budget_usd", float | int, 10.0, "The most that one run's student may spend; `inf` for no limit.", minimum=0
        ),
        _condition(
            "judge_budget_usd", float | int, 2.0, "The most that a model judge may spend on one verdict.", minimum=0
        ),
        _condition("judge_model", str | None, None, "PROVIDER/NAME, for a model judge that names none."),
        _condition("roles", dict[str, str], {}, "PROVIDER/NAME for each role that tasks ask for, such as `user`."),
        _condition("role_budget_usd", float | int, 2.0, "The most that each role may spend in one run.", minimum=0),
        _condition(
            "prices", dict[str, dict[str, float]], {}, "Dollars for a million tokens, by model name or pattern."
        ),
        _condition(
            "sampling", dict[str, Any], {}, "Fields set in each of the student's requests, such as temperature."
        ),
        Setting(
            "record_tokens",
            bool | Literal["auto"] | None,
            None,
            "Keep token ids and logprobs for training: true, false or `auto`. Unset, only `chalk.rollout` does.",
        ),
        Setting("model_retries", int, 6, "Further tries of a model call that met a transient error.", minimum=0),
        Setting("model_timeout_s", float, 600.0, "How long the model API may stay silent.", minimum=0.01),
        Setting("anthropic_base_url", str | None, None, "Replaces ANTHROPIC_BASE_URL.", needs_trust=True),
        Setting("openai_base_url", str | None, None, "Replaces OPENAI_BASE_URL.", needs_trust=True),
        _condition(
            "provider_tools", bool, False, "Let a task's student use the provider's web tools.", needs_trust=True
        ),
        _condition(
            "allow", list[str], [], "Hosts that the sandbox may reach; `*` is every public one.", needs_trust=True
        ),
        _condition("tool_allow", list[str], [], "Further hosts for a task's own code alone.", needs_trust=True),
    ]
