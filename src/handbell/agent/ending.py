"""Turns Claude Code's result, or its crash, into the run's outcome."""

import json
import re

from handbell.agent.transcript import Message
from handbell.domain.outcome import Ending, Outcome
from handbell.domain.plan import Plan
from handbell.text.templating import render

# The status does not tell these two from a wrong flag.
_SIGN = re.compile(r"(?P<size>too (long|large)|context (window|length|limit))|(?P<credit>credit|billing|usage limit)")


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
    sign = _SIGN.search(text.lower())
    remedy = render("agent/provider_remedy.md", status=status, kind=sign and sign.lastgroup)
    return Outcome(Ending.PROVIDER_ERROR, cause, remedy)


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
