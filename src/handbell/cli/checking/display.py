"""A step's report for people, and for programs."""

from collections.abc import Iterable, Iterator, Sequence
from textwrap import wrap
from typing import Any

from rich.text import Text

from handbell.claude.rules import Rule, mcp_name
from handbell.cli.checking.cases import Case
from handbell.cli.checking.sandbox import depends_on_unknown
from handbell.cli.checking.step_report import StepReport
from handbell.cli.console import out, shown_path
from handbell.cli.diagnostics import Diagnostic, by_importance
from handbell.domain.policy import SourcedRule, ToolPolicy
from handbell.domain.sandbox import SandboxPolicy
from handbell.policy.push import UNTRUSTED_WRITE_LIMIT
from handbell.report.tool_table import offered

_NARROWEST = 30
_SANDBOX_FIELDS = ("applies", "reason", "shell", "withholds_secrets", "commands_only_push")
_MODES = {"tag": "tag mode", "agent": "agent mode", "unknown": "mode unknown", "excluded": "not run"}
_EFFECTS = {
    "allow": "Bash may",
    "inherited": "Bash may",
    "deny": "Bash may not",
    "ask": "Bash may not",
    "ignored": "grants nothing",
}


def show(report: StepReport) -> None:
    step = report.step
    title = Text.assemble((f"{shown_path(step.file)}:{step.line}", "bold"), f"  {step.place}  ", (step.uses, "dim"))
    out.say(title)
    alike: dict[tuple[object, ...], list[Case]] = {}
    for case in report.cases:
        alike.setdefault((case.mode, *_rows(case)), []).append(case)
    for group in alike.values():
        _show_cases(group)
    if report.unknown:
        out.print(Text("\n  Unknown until it runs", "bold"))
        _show_rows([(name, text) for name, expressions in report.unknown.items() for text in expressions])
    if report.switching:
        out.print(Text("\n  After switching to handbell", "bold"))
        _show_rows([("-", note) for note in report.switching])
    out.print()


def show_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    """The most important first. What holds in several places is said once."""
    alike: dict[tuple[str, str, str], list[str]] = {}
    for one in by_importance(diagnostics):
        alike.setdefault((one.level, one.message, one.remedy), []).append(f"{shown_path(one.file)}:{one.line}")
    for (level, message, remedy), (first, *others) in alike.items():
        style = "bold red" if level == "error" else "bold yellow"
        out.say(Text.assemble(f"{first}: ", (f"{level}:", style), f" {message}"))
        out.print_parts((f"  also {place}\n", "dim") for place in others)
        out.say(Text.assemble(("  hint: ", "cyan"), remedy, "\n"))


def _show_cases(group: list[Case]) -> None:
    out.print()
    for case in group:
        mode = (_MODES.get(case.mode, case.mode), "bold")
        out.say(Text.assemble("  ", (case.label, "bold cyan"), ": ", mode, f" ({case.why})"))
    _show_rows([(label, group[0].config.shown(text)) for label, text in _rows(group[0])])


def _rows(case: Case) -> Iterator[tuple[str, str]]:
    if case.runs:
        yield from _tool_rows(case.policy)
        yield from _bash_rows(case)
        yield from (("sandbox", _sandbox_text(case, asker, policy)) for asker, policy in case.sandboxes.items())
        inputs = case.config.inputs
        if inputs.max_writes is not None:
            yield "writes", f"at most {inputs.max_writes}, pushes aside (`max_writes`)"
        elif inputs.allowed_non_write_users and inputs.github_token and not case.config.unknown_in("max_writes"):
            yield "writes", f"without write access: at most {UNTRUSTED_WRITE_LIMIT}, unless `max_writes` is set"


def _bash_rules(case: Case) -> list[SourcedRule]:
    return [entry for entry in case.policy.rules if Rule.parse(entry.rule).tool == "Bash"]


def _bash_rows(case: Case) -> Iterator[tuple[str, str]]:
    """What needs no rule, and then the rules by their effect and their source."""
    if not case.policy.offers("Bash"):
        return
    if case.request.bypassed:
        yield "Bash may", "any command (permissions are bypassed)"
    elif case.has_unasked_shell:
        yield "Bash may", "any command, though on GitHub it can only read and push (the sandbox)"
    else:
        edits = ", or that change files in the workspace" if case.policy.permission_mode == "acceptEdits" else ""
        yield "Bash may", f"simple commands that only read{edits} (Claude Code)"
    commands: dict[tuple[str, str], list[str]] = {}
    for entry in sorted(_bash_rules(case), key=lambda entry: list(_EFFECTS).index(entry.effect)):
        scope = Rule.parse(entry.rule).scope
        shown = "any command" if scope in (None, "", "*") else str(scope)
        commands.setdefault((_EFFECTS[entry.effect], entry.source), []).append(shown)
    yield from ((label, f"{', '.join(scopes)} ({source})") for (label, source), scopes in commands.items())


def _sandbox_text(case: Case, asker: str, policy: SandboxPolicy) -> str:
    text = f"{'yes' if policy.applies else 'no'} ({policy.reason})"
    if policy.applies and not policy.shell:
        text += f", but Bash keeps to its rules ({policy.no_shell})"
    if case.mode == "unknown" or depends_on_unknown(case.config):
        text += ", as far as can be known"
    if policy.withholds_secrets:
        text += "; commands lack the job's secrets" + " and write only by `git push`" * policy.commands_only_push
    return f"{asker}: {text}" if asker else text


def _tool_rows(policy: ToolPolicy) -> Iterator[tuple[str, str]]:
    """The tools, gathered by their reason."""
    by_reason: dict[str, list[str]] = {}
    for offer in policy.tools:
        by_reason.setdefault(offer.reason, []).append(offer.name)
    for server in policy.servers:
        tools = f" ({', '.join(server.tools)})" if server.tools else ""
        by_reason.setdefault(server.reason, []).append(mcp_name(server.name) + tools)
    yield from ((reason, ", ".join(names)) for reason, names in by_reason.items())
    yield from (("left out", f"{offer.name}: {offer.reason}") for offer in policy.left_out)


def _show_rows(rows: Sequence[tuple[str, str]]) -> None:
    """Two columns. Where the second would be too narrow, each text goes under its label."""
    indent = max((len(label) for label, _ in rows), default=0) + 6
    is_stacked = out.width - indent < _NARROWEST
    margin = " " * (6 if is_stacked else indent)
    parts = []
    for label, text in rows:
        lines = wrap(text, max(out.width - len(margin), 1), break_long_words=False, break_on_hyphens=False)
        lead = f"    {label}\n{margin}" if is_stacked else f"    {label}".ljust(indent)
        parts += [(lead, "dim"), (f"\n{margin}".join(lines) + "\n", "")]
    out.print_parts(parts)


def as_json(report: StepReport) -> dict[str, Any]:
    """A value that cannot be known is its own expression, or null where a number belongs, and is under `unknown`."""
    step, config = report.step, report.config
    return {
        "file": shown_path(step.file),
        "line": step.line,
        "job": step.job,
        "uses": step.uses,
        "allowed_tools": [config.shown(rule) for rule in config.args.allowed],
        "model": config.shown(config.args.model) or None,
        "max_turns": config.args.max_turns,
        "events": [_case_json(case) for case in report.cases],
        "unknown": report.unknown,
        "problems": [_diagnostic_json(diagnostic) for diagnostic in report.diagnostics],
        "switching": report.switching,
    }


def unreadable_as_json(diagnostic: Diagnostic) -> dict[str, Any]:
    """A file with no readable step still has an object, so that its fault is not lost."""
    return {
        "file": shown_path(diagnostic.file),
        "line": diagnostic.line,
        **dict.fromkeys(("job", "uses", "model", "max_turns")),
        **{key: [] for key in ("allowed_tools", "events", "switching")},
        "unknown": {},
        "problems": [_diagnostic_json(diagnostic)],
    }


def _case_json(case: Case) -> dict[str, Any]:
    return {
        "event": case.event,
        "on": case.on or None,
        "mode": case.mode,
        "why": case.why,
        "tools": {case.config.shown(name): reason for name, reason in offered(case.policy)},
        "left_out": {case.config.shown(offer.name): offer.reason for offer in case.policy.left_out},
        "bash": [vars(entry) | {"rule": case.config.shown(entry.rule)} for entry in _bash_rules(case)],
        "sandbox": [
            {"case": asker or None} | {name: getattr(policy, name) for name in _SANDBOX_FIELDS}
            for asker, policy in case.sandboxes.items()
        ],
    }


def _diagnostic_json(one: Diagnostic) -> dict[str, Any]:
    return {
        "file": shown_path(one.file),
        "line": one.line,
        "level": one.level,
        "message": one.message,
        "remedy": one.remedy,
    }
