"""Commands and tools that a prompt tells the agent to use, though it may not."""

import re
from collections.abc import Iterator

from handbell.claude.rules import Rule
from handbell.cli.checking.cases import Case
from handbell.cli.checking.diagnostics import Diagnostic, about_input
from handbell.policy.tools import PUSH
from handbell.report.tool_table import offered

_COMMAND = re.compile(
    r"\bgh (?:api\b|(?:pr|issue|run|release|label|search|workflow) [a-z]+)"
    r"|\bgit (?:add|commit|push|checkout|switch|fetch)\b"
)
_TOOL = re.compile(
    r"\bmcp__[\w-]+__[\w-]*[a-z0-9]\b(?![_*])|\bWeb(?:Fetch|Search)\b|\b(?:Edit|Write|Task|Agent)(?=`? tool\b)"
)
_ASKS_FOR_EDITS = re.compile(r"(?:^|[.:] )[\W\d]*(?:Fix|Implement|Refactor) (?:the|all|any|it|this)\b", re.MULTILINE)
_NEGATION = re.compile(r"\b(not|never|no|don['’]t|cannot|can['’]t|avoid|without|instead of)\b", re.IGNORECASE)  # noqa: RUF001


def unmet_by_tools(case: Case) -> Iterator[Diagnostic]:
    if not case.config.rules_are_known:
        return
    step = case.config.step
    text = "\n".join(line for line in case.config.inputs.prompt.splitlines() if not _NEGATION.search(line))
    rules = [*map(Rule.parse, case.policy.allow), *(named.rule for named in case.request.named)]
    tools = dict(offered(case.policy))
    lacking = {
        command: f"Bash({PUSH if command == 'git push' else f'{command}:*'})"
        for command in _COMMAND.findall(text)
        if not _may_run(command, rules, case)
    }
    for name in _TOOL.findall(text):
        rule = Rule.parse(name)
        if not (
            any(r.covers_tool(rule.tool) or r.tool == rule.tool for r in rules) or _needs_no_rule(rule, tools, case)
        ):
            lacking[name] = name
    for name, allowing in lacking.items():
        cause = f"The prompt uses `{name}`, which the agent is not allowed."
        yield about_input(
            step, "prompt", "warning", cause, f"Add `{allowing}` to `--allowedTools`, or reword the prompt."
        )
    if _ASKS_FOR_EDITS.search(text) and not tools.keys() & {"Edit", "Write"} and not _may_run("sed -i", rules, case):
        cause = "The prompt seems to ask for changes, but the agent has neither Edit nor Write."
        yield about_input(step, "prompt", "warning", cause, "Add `--permission-mode acceptEdits` to `claude_args`.")


def _needs_no_rule(rule: Rule, tools: dict[str, str], case: Case) -> bool:
    """Whether a tool is offered and needs no rule."""
    if case.request.bypassed:
        return rule.is_mcp or rule.tool in tools
    return rule.tool in tools and rule.tool in ("Edit", "Write", "Agent")


def _may_run(command: str, rules: list[Rule], case: Case) -> bool:
    """Whether some use of the command is allowed. The prompt's words do not say which one is meant."""
    if any(rule.covers_command(f"{command} x") for rule in case.request.denied):
        return False
    return case.request.bypassed or any(
        rule.covers_command(command) or (rule.tool == "Bash" and command in (rule.scope or "")) for rule in rules
    )
