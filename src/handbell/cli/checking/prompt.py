"""What a prompt counts on and does not get: commands and tools that are not allowed, and the words of a mention."""

import re
from collections.abc import Iterator

from handbell.claude.rules import Rule
from handbell.claude.shell import ShellCommand, split_commands
from handbell.cli.checking.cases import THREAD_EVENTS, Case
from handbell.cli.checking.instructions import instructions
from handbell.cli.checking.step_config import has_unknown
from handbell.cli.diagnostics import Diagnostic, Rank
from handbell.policy.tools import PUSH
from handbell.report.tool_table import offered

# These are commands wherever they stand. Any other counts only as code that the prompt says to run.
_PLAIN_COMMAND = re.compile(
    r"\bgh (?:api|search (?:code|commits|issues|prs|repos)|(?:pr|issue|run|release|label|workflow) (?:checkout|checks"
    r"|close|comment|create|diff|download|edit|list|merge|ready|reopen|rerun|review|run|upload|view|watch))\b"
    r"|\bgit (?:add|commit(?! (?:history|log|message|hash|SHA))|push|checkout|switch|fetch|rebase)\b"
)
_ORDERED_CODE = re.compile(
    r"\b(?:run|running|execute)\b:?(?:[^`.\n]{0,40})((?:`[^`\n]+`(?:,? (?:and |or |then |and then )?)?)+)", re.I
)
_ORDERED_SCRIPT = re.compile(r"\b(?:run|execute|use|using):? `?(\./[\w./-]*\.(?:sh|py))\b", re.IGNORECASE)
_SHELL_BLOCK = re.compile(r"^[ \t]*```(?:bash|sh|shell)\n(.*?)^[ \t]*```", re.MULTILINE | re.DOTALL)
_PROGRAM = re.compile(
    r"(\./\S+|npm|npx|pnpm|yarn|bunx?|deno|node|make|just|cargo|go|uvx?|pip3?|poetry|python3?|pytest|tox|ruff|mypy"
    r"|bundle|rake|mvn|gradle|dotnet|docker|terraform|curl|wget|gh|git|bash|sh)( |$)"
)
_TOOL = re.compile(
    r"\bmcp__[\w-]+__[\w-]*[a-z0-9]\b(?![_*])|\bWeb(?:Fetch|Search)\b|\b(?:Edit|Write|Task|Agent|Skill)(?=`? tool\b)"
)
_SUBAGENT = re.compile(r"\b(?:use|launch|spawn|start|run|delegate)\b[^.\n]{0,60}\bsub-?agents?\b", re.IGNORECASE)


def hidden_mention(case: Case) -> Iterator[Diagnostic]:
    """In agent mode the model gets the prompt, and nothing of the comment or description that started the run."""
    if case.mode != "agent" or case.config.step.is_base or case.event not in THREAD_EVENTS:
        return
    step, field = case.config.step, THREAD_EVENTS[case.event].request_field
    body, phrase = rf"github\.event\.{field}\.body", re.escape(case.config.inputs.trigger_phrase)
    conditions = " ".join(step.conditions)
    waits_for_mention = re.search(rf"{body}\s*,\s*'(@|{phrase})", conditions, re.IGNORECASE)
    # An `if` that looks for other words, such as `/review`, takes the comment as a signal and not as a request.
    takes_any_comment = field in ("comment", "review") and not re.search(body, conditions)
    # The workflow can pass the words on itself, in the prompt, in a variable or through an earlier step.
    passes_words = re.search(rf"event\.{field}\.body|event\.(comment|review)\.\w*(id|url)\b|github\.event\)", step.text)
    is_computed = re.search(r"\b(steps|needs|env)\.", " ".join(case.config.unknown_in("prompt")))
    if (waits_for_mention or takes_any_comment) and not (passes_words or is_computed):
        cause = "With a `prompt` and no `track_progress`, the model is not shown the words of whoever asked for it."
        remedy = "To have it do what they ask, move the text from `prompt` to `instructions`, or set `track_progress`."
        yield Diagnostic("warning", "prompt", cause, remedy, Rank.PROMPT)


def unmet_by_tools(case: Case) -> Iterator[Diagnostic]:
    if not case.config.rules_are_known:
        return
    for name, text in instructions(case.config):
        for used, rule in (*_lacking_commands(text, case), *_lacking_tools(text, case)):
            cause = f"The prompt uses `{used}`, which the agent is not allowed."
            change = f"Add `{rule}` to `--allowedTools`" if rule else "Drop the rule that denies it"
            remedy = (rule and case.request.unsupported(Rule.parse(rule))) or f"{change}, or reword the prompt."
            yield Diagnostic("warning", name, cause, remedy, Rank.PROMPT)


def _lacking_commands(text: str, case: Case) -> Iterator[tuple[str, str]]:
    """Each with the rule that would allow it, or with nothing if it is denied."""
    for command in _commands(text):
        line = " ".join(command.words)
        if any(rule.covers_command(line) and rule.covers_command(f"{line} x") for rule in case.request.denied):
            yield command.action, ""
        elif case.request.unsupported(Rule.parse(needed := f"Bash({command.pattern})")):
            yield command.action, needed
        elif case.has_unasked_shell and (command.reads_github or not re.match(r"gh (?!api)", command.action)):
            continue  # that shell can do all but write to GitHub
        elif not (case.request.bypassed or any(_may_cover(rule, command) for rule in _allow_rules(case))):
            yield command.action, f"Bash({PUSH if command.action == 'git push' else command.pattern})"


def _commands(text: str) -> Iterator[ShellCommand]:
    spans = (span for code in _ORDERED_CODE.findall(text) for span in re.findall("`([^`]+)`", code))
    for code in (*_PLAIN_COMMAND.findall(text), *spans, *_ORDERED_SCRIPT.findall(text), *_SHELL_BLOCK.findall(text)):
        for command in split_commands(code):
            if _PROGRAM.match(command.action) and not command.only_reads and not has_unknown(command.action):
                yield command


def _may_cover(rule: Rule, command: ShellCommand) -> bool:
    """Whether some use of the command is allowed. A prompt seldom spells out the one that is meant."""
    if rule.tool != "Bash":
        return False
    return rule.covers_command(" ".join(command.words)) or command.action in (rule.scope or "")


def _lacking_tools(text: str, case: Case) -> Iterator[tuple[str, str]]:
    tools = dict(offered(case.policy))
    names = _TOOL.findall(text)
    if "Task" not in names and _SUBAGENT.search(text):
        names.append("Agent")
    for name in names:
        wanted = Rule.parse(name)
        is_allowed = any(rule.covers_tool(wanted.tool) or rule.tool == wanted.tool for rule in _allow_rules(case))
        if case.request.denial(wanted.tool):
            yield name, ""
        elif not (is_allowed or _needs_no_rule(wanted, tools, case)):
            yield name, wanted.tool


def _allow_rules(case: Case) -> list[Rule]:
    return [*map(Rule.parse, case.policy.rules_that("allow", "inherited")), *(one.rule for one in case.request.named)]


def _needs_no_rule(rule: Rule, tools: dict[str, str], case: Case) -> bool:
    if case.request.bypassed:
        return rule.is_mcp or rule.tool in tools
    return rule.tool in tools and rule.tool in ("Edit", "Write", "Agent", "Skill")
