"""What Claude Code's last word means for the run."""

import json
import re

from handbell.agent.transcript import Message
from handbell.domain.outcome import Ending, Outcome
from handbell.domain.plan import Plan

_CREDENTIAL = "Check the API key, OAuth token or provider credentials that the workflow passes."
_PROVIDER_REMEDIES = {
    400: "Check the flags in `claude_args`.",
    401: _CREDENTIAL,
    403: _CREDENTIAL,
    404: "Check `--model` in `claude_args`, and `ANTHROPIC_BASE_URL` if it is set.",
    429: "Run it again when the account's rate or usage limit has reset.",
}
_REMEDIES_BY_TEXT = (
    (
        "too long|too large|context (window|length|limit)",
        "Ask for less at a time, or choose a model with a larger context.",
    ),
    ("credit|billing|usage limit", "Check the account's credit and limits."),
)
_TRY_LATER = "Run it again later. `--fallback-model` in `claude_args` helps when a model is overloaded."


def outcome_of(result: Message, plan: Plan) -> Outcome:
    text = str(result.get("result") or "").strip() or " ".join(map(str, result.get("errors") or ()))
    match result.get("subtype"):
        case "error_max_turns":
            cause = f"The agent reached the limit of {plan.limits.turns} turns."
            return Outcome(Ending.TURN_LIMIT, cause, "Ask it to go on, or raise `--max-turns` in `claude_args`.")
        case "error_max_budget_usd":
            cause = "The agent reached the budget limit."
            return Outcome(Ending.BUDGET_LIMIT, cause, "Ask it to go on, or raise `--max-budget-usd` in `claude_args`.")
        case "error_max_structured_output_retries":
            return _no_structured_output()
        case "success" if result.get("is_error"):
            return provider_error(result.get("api_error_status"), text)
        case "success":
            return _success(result, text, plan)
    return Outcome(Ending.CRASH, f"Claude Code ended with an error: {text}", "If it names a flag, fix `claude_args`.")


def provider_error(status: int | None, text: str) -> Outcome:
    cause = f"The model's provider failed{f' with status {status}' if status else ''}: {text}"
    remedy = next((remedy for sign, remedy in _REMEDIES_BY_TEXT if re.search(sign, text, re.IGNORECASE)), "")
    return Outcome(Ending.PROVIDER_ERROR, cause, remedy or _PROVIDER_REMEDIES.get(status or 0, _TRY_LATER))


def crash(code: int | None, stderr: str, *, had_started: bool) -> Outcome:
    if not had_started and stderr:
        return Outcome(Ending.PROBLEM, f"Claude Code did not start: {stderr}", "Check `claude_args` and `settings`.")
    cause = f"Claude Code stopped without a result{'' if code is None else f' (exit code {code})'}. {stderr}"
    remedy = "It was killed, usually for lack of memory: use a larger runner." if code in (-9, 137) else "Run it again."
    return Outcome(Ending.CRASH, cause.strip(), remedy)


def _success(result: Message, text: str, plan: Plan) -> Outcome:
    if result.get("num_turns") == 0 and not result.get("modelUsage"):
        return Outcome(
            Ending.PROBLEM,
            f"Claude Code ended without calling the model. {text}".strip(),
            "Check that the slash command is one that does work, and that its shell steps are allowed.",
        )
    if not plan.wants_structured_output:
        return Outcome(Ending.SUCCESS, answer=text)
    if result.get("structured_output") is None:
        return _no_structured_output()
    compact = json.dumps(result["structured_output"], separators=(",", ":"), ensure_ascii=False)
    return Outcome(Ending.SUCCESS, answer=text, structured_output=compact)


def _no_structured_output() -> Outcome:
    cause = "The agent gave no output that fits `--json-schema`."
    return Outcome(Ending.PROBLEM, cause, "Ask for that output in the prompt, or simplify the schema.")
