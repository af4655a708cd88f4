"""Settings that work, at a price that their author may not know."""

import re
from collections.abc import Iterator

from handbell.claude.rules import Rule
from handbell.cli.checking.cases import Case
from handbell.cli.checking.diagnostics import Diagnostic, about_input
from handbell.cli.checking.step_config import has_unknown
from handbell.cli.expressions import EXPRESSION
from handbell.domain.inputs import input_table

_OUTSIDERS_TEXT = re.compile(r"github\.(?:head_ref|event\.(?!inputs)[\w.]*\.(?:body|title|message))\b")
_PULL_HEAD = re.compile(r"head[._](sha|ref|branch)|refs/pull/")
# If a rule lets one of these through, it lets anything through.
_RUN_ANY_CODE = ("bash -c x", "sh -c x", "python -c x", "python3 -c x", "node -e x", "npx x", "uv run x", "git -c x")


def risks(case: Case) -> Iterator[Diagnostic]:
    for name, cause, remedy in (*_of_access(case), *_of_exposure(case)):
        yield about_input(case.config.step, name, "warning", cause, remedy)
    step = case.config.step
    if step.permission("*") == "write":
        cause = "`write-all` gives the job's token every permission."
        yield Diagnostic(step.file, step.permissions_line, "warning", cause, "List the few that the job needs.")
    for checkout in step.checkouts if case.event in ("pull_request_target", "workflow_run") else ():
        if (ref := checkout.inputs.get("ref")) and _PULL_HEAD.search(ref.text) and _runs_any_code(case):
            cause = f"On `{case.event}` this may check out a fork's code, which the agent may run beside your secrets."
            yield Diagnostic(step.file, ref.line, "warning", cause, "Allow less, or exclude forks with an `if`.")


def _runs_any_code(case: Case) -> bool:
    if not case.policy.offers("Bash"):
        return False
    rules = [Rule.parse(rule) for rule in case.policy.rules_that("allow", "inherited")]
    return case.request.bypassed or any(rule.covers_command(command) for rule in rules for command in _RUN_ANY_CODE)


def _of_access(case: Case) -> Iterator[tuple[str, str, str]]:
    outsiders = case.config.inputs.allowed_non_write_users
    if outsiders and not case.config.inputs.github_token:
        yield "allowed_non_write_users", "`allowed_non_write_users` has no effect without `github_token`.", "Give both."
    elif outsiders and _runs_any_code(case):
        yield (
            "allowed_non_write_users",
            "People without write access can start an agent that may run any command.",
            "Allow only the few commands that the task needs.",
        )
    if case.request.bypassed:
        yield (
            "claude_args" if case.config.args.permission_mode else "settings",
            "Permissions are bypassed, so any text that misleads the agent can run any command.",
            "List the tools that the task needs in `--allowedTools` instead.",
        )
    prompt = case.config.step.inputs.get("prompt")
    for expression in EXPRESSION.findall(prompt.text) if prompt else ():
        if _OUTSIDERS_TEXT.fullmatch(expression.strip()):
            yield (
                "prompt",
                f"`{expression.strip()}` puts text that an outsider may have written into the prompt as your orders.",
                "Give the number and let the agent read the thread, or set `track_progress`, which sanitises it.",
            )


def _of_exposure(case: Case) -> Iterator[tuple[str, str, str]]:
    inputs = case.config.inputs
    if inputs.show_full_output:
        yield "show_full_output", "`show_full_output` logs every file that the agent reads.", "Use it only to debug."
    if inputs.bypass_relay:
        yield "bypass_relay", "`bypass_relay` hands the agent a real credential.", "Remove it unless the relay fails."
    for name, spec, _ in input_table():
        if spec.secret and getattr(inputs, name) and not has_unknown(getattr(inputs, name)):
            yield name, f"`{name}` is written out in the workflow.", "If it is a real one, revoke it and use a secret."
