"""A step's report for people, and for programs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from handbell.cli.checking.cases import Case
from handbell.cli.checking.step_report import StepReport
from handbell.cli.console import out, shown_path
from handbell.cli.diagnostics import Diagnostic, by_importance
from handbell.domain.rules import mcp_name
from handbell.policy.writes import UNTRUSTED_WRITE_LIMIT
from handbell.report.tool_table import offered
from handbell.text.templating import render

_SANDBOX_FIELDS = ("applies", "reason", "shell", "withholds_secrets", "commands_only_push")


def show(reports: Sequence[StepReport], diagnostics: Sequence[Diagnostic], *, only_problems: bool) -> None:
    steps = [(report, _grouped(report.cases)) for report in reports]
    levels = [diagnostic.level for diagnostic in set(diagnostics)]
    out.show("check.txt", problems=with_places(diagnostics), steps=steps, levels=levels, only_problems=only_problems)


def with_places(diagnostics: Iterable[Diagnostic]) -> dict[tuple[str, str, str], list[str]]:
    """For problems.txt: the most important first, and only once what holds in several places."""
    places = defaultdict(list)
    for one in by_importance(diagnostics):
        places[one.level, one.cause, one.remedy].append(f"{shown_path(one.file)}:{one.line}")
    return places


def _grouped(cases: Iterable[Case]) -> dict[tuple[str, str], list[Case]]:
    """Events with the same mode and rows are shown together."""
    rows = partial(render, "cli/case.txt", mcp_name=mcp_name, write_limit=UNTRUSTED_WRITE_LIMIT)
    groups = defaultdict(list)
    for case in cases:
        groups[case.mode, case.shown(rows(case=case)) if case.runs else ""].append(case)
    return groups


def as_json(report: StepReport) -> dict[str, Any]:
    """A value that cannot be known is its own expression, or null where a number belongs, and is under `unknown`."""
    return {
        "file": shown_path(report.step.file),
        "line": report.step.line,
        "job": report.step.job,
        "uses": report.step.uses,
        "allowed_tools": [report.shown(rule) for rule in report.args.allowed],
        "model": report.shown(report.args.model) or None,
        "max_turns": report.args.max_turns,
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
        "tools": {case.shown(name): reason for name, reason in offered(case.policy)},
        "left_out": {case.shown(offer.name): offer.reason for offer in case.policy.left_out},
        "bash": [vars(entry) | {"rule": case.shown(str(entry.rule))} for entry in case.bash_entries],
        "sandbox": [
            {"case": asker or None} | {name: getattr(policy, name) for name in _SANDBOX_FIELDS}
            for asker, policy in case.sandboxes.items()
        ],
    }


def _diagnostic_json(one: Diagnostic) -> dict[str, Any]:
    place = {"file": shown_path(one.file), "line": one.line}
    return place | {"level": one.level, "message": one.cause, "remedy": one.remedy}
