"""What a prompt orders or counts on, and does not get: commands, tools, and the words of a mention."""

import re
from collections.abc import Iterator

from handbell.claude.calls import ShellCommand, split_commands
from handbell.cli.checking.cases import THREAD_EVENTS, Case
from handbell.cli.checking.step_config import StepConfig, has_unknown
from handbell.cli.diagnostics import Diagnostic, finding
from handbell.domain.rules import Rule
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
_NEGATION = re.compile(
    r"\b(not|never|no|cannot|avoid|forbidden|prohibited|disallowed)\b|n['’]t\b",  # noqa: RUF001
    re.IGNORECASE,
)
# From here to its end, a sentence says what to leave undone, or what someone else does.
_NO_ORDER_FROM = re.compile(
    r"\b(instead of|rather than|without|already (ran|run)|(that|which) runs?)\b"
    r"|(,|;|\b(and|but)) (do not|don.t|never)\b"
    r"|\b(tell|ask|remind|advise) (the \w+|them) to\b|\b(suggest|recommend) (that|running)\b|\bskip _"
    r"|\b(CI|workflow|pipeline|job|step|author|they) (will|runs|ran)\b",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"^\W*(\d\W+)?(if|when|unless)\b[^,]*,", re.IGNORECASE)
_RUN = re.compile(r"\b(run|execute)\b.*:$", re.IGNORECASE)
_CODE = re.compile(r"`[^`]*`")
_LIST = re.compile(r"^(?P<title>.*:[* \t]*|[ \t]*(#|\*\*).*)\n\n?(?:[ \t]*(?:[-*]|\d+\.) .*\n?)+", re.MULTILINE)
# A fenced block, or a sentence. A line that starts in lower case goes on with the one before it.
_PART = re.compile(
    r"(?P<fence>`{3,})(?P<language>\w*)\n(?s:.*?)(?:(?P=fence)|\Z)"
    r"|(?:(?!```\w*\n)[^.!?\n]|[.!?](?=\S)|(?<=[a-z,])\n(?= *(?:[a-z]|`[^`])))+"
)


def hidden_mention(case: Case) -> Iterator[Diagnostic]:
    """In agent mode the model gets the prompt, and nothing of the comment or description that started the run."""
    if case.mode != "agent" or case.step.is_base or case.event not in THREAD_EVENTS:
        return
    step, field = case.step, THREAD_EVENTS[case.event].request_field
    body, phrase = rf"github\.event\.{field}\.body", re.escape(case.inputs.trigger_phrase)
    conditions = " ".join(step.conditions)
    waits_for_mention = re.search(rf"{body}\s*,\s*'(@|{phrase})", conditions, re.IGNORECASE)
    # An `if` that looks for other words, such as `/review`, takes the comment as a signal and not as a request.
    takes_any_comment = field in ("comment", "review") and not re.search(body, conditions)
    # The workflow can pass the words on itself, in the prompt, in a variable or through an earlier step.
    passes_words = re.search(rf"event\.{field}\.body|event\.(comment|review)\.\w*(id|url)\b|github\.event\)", step.text)
    is_computed = re.search(r"\b(steps|needs|env)\.", " ".join(case.unknown_in("prompt")))
    if (waits_for_mention or takes_any_comment) and not (passes_words or is_computed):
        yield finding("hidden_mention")


def unmet_by_tools(case: Case) -> Iterator[Diagnostic]:
    if not case.rules_are_known:
        return
    for name, text in instructions(case):
        for used, rule in (*_lacking_commands(text, case), *_lacking_tools(text, case)):
            why = rule and case.request.unsupported(Rule.parse(rule))
            kind = "unsupported" if why else "not_allowed" if rule else "denied"
            yield finding(kind, name=name, used=used, rule=rule, why=why)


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
    return rule.tool == "Bash" and (
        rule.covers_command(" ".join(command.words)) or command.action in (rule.scope or "")
    )


def _lacking_tools(text: str, case: Case) -> Iterator[tuple[str, str]]:
    tools = dict(offered(case.policy))
    names = _TOOL.findall(text)
    if "Task" not in names and _SUBAGENT.search(text):
        names.append("Agent")
    for name in names:
        wanted = Rule.parse(name)
        is_allowed = any(rule.covers_tool(wanted.tool) or rule.tool == wanted.tool for rule in _allow_rules(case))
        if case.request.bypassed:
            needs_no_rule = wanted.is_mcp or wanted.tool in tools
        else:
            needs_no_rule = wanted.tool in tools and wanted.tool in ("Edit", "Write", "Agent", "Skill")
        if case.request.denial(wanted.tool):
            yield name, ""
        elif not (is_allowed or needs_no_rule):
            yield name, wanted.tool


def _allow_rules(case: Case) -> list[Rule]:
    others = (rule for rule in case.policy.rules_that("allow", "inherited") if rule.tool != "Bash")
    return [*case.bash_rules, *others, *(one.rule for one in case.request.named)]


def instructions(config: StepConfig) -> Iterator[tuple[str, str]]:
    """Each input that instructs the agent, with its orders, as far as English wording shows them."""
    yield "prompt", orders_in(config.prompt)
    yield "instructions", orders_in(config.inputs.instructions)
    yield "claude_args", orders_in("\n\n".join(config.args.prompts.values()))


def orders_in(text: str) -> str:
    """One sentence a line, and the code blocks that are neither a sample of a reply nor introduced as forbidden."""
    text = _LIST.sub(lambda found: found[0] if _is_order(found["title"]) else "", text)
    orders, introduction = [], ""
    for part in _PART.finditer(text):
        if not part["fence"]:
            introduction = " ".join(part[0].split()) or introduction
            orders.append(_order_in(introduction))
        elif part["language"] not in ("markdown", "md") and (_is_order(introduction) or introduction[-1:] != ":"):
            is_script = not part["language"] and _RUN.search(introduction)
            orders.append(f"```sh{part[0].lstrip('`')}" if is_script else part[0])
    return "\n".join(orders)


def _is_order(sentence: str) -> bool:
    return _order_in(sentence) == sentence


def _order_in(sentence: str) -> str:
    prose = _CODE.sub(lambda code: "_" * len(code[0]), sentence)
    prose = _CONDITION.sub(lambda condition: " " * len(condition[0]), prose)
    end = found.start() if (found := _NO_ORDER_FROM.search(prose)) else len(prose)
    return "" if _NEGATION.search(prose[:end]) else sentence[:end]
