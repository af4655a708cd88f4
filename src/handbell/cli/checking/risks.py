"""Settings that work, at a price that their author may not know."""

import re
from collections.abc import Iterator

from handbell.cli.checking.cases import Case
from handbell.cli.checking.sandbox import ON_A_FORK
from handbell.cli.checking.step_config import has_unknown
from handbell.cli.diagnostics import Diagnostic
from handbell.cli.expressions import EXPRESSION
from handbell.cli.workflows import PERMISSIONS
from handbell.domain.inputs import input_table

_OUTSIDERS_TEXT = re.compile(r"github\.(?:head_ref|event\.(?!inputs)[\w.]*\.(?:body|title|message))\b")
_PULL_HEAD = re.compile(r"head[._](sha|ref|branch)|refs/pull/")
# If a rule lets one of these through, it lets anything through.
_RUN_ANY_CODE = ("bash -c x", "sh -c x", "python -c x", "python3 -c x", "node -e x", "npx x", "uv run x", "git -c x")
_EXPOSING = {
    "show_full_output": ("`show_full_output` logs every file that the agent reads.", "Use it only to debug."),
    "bypass_relay": ("`bypass_relay` hands the agent a real credential.", "Remove it unless the relay fails."),
}


def risks(case: Case) -> Iterator[Diagnostic]:
    yield from _of_access(case)
    yield from _of_untrusted_input(case)
    yield from _of_exposure(case)


def _of_access(case: Case) -> Iterator[Diagnostic]:
    step, outsiders = case.config.step, "allowed_non_write_users"
    if case.config.inputs.allowed_non_write_users and not case.config.inputs.github_token:
        yield Diagnostic("warning", outsiders, f"`{outsiders}` has no effect without `github_token`.", "Give both.")
    elif case.config.inputs.allowed_non_write_users and case.allows(*_RUN_ANY_CODE):
        cause = "People without write access can start an agent that may run any command."
        yield Diagnostic("warning", outsiders, cause, "Allow only the few commands that the task needs.")
    if case.request.bypassed:
        source = "claude_args" if case.config.args.permission_mode else "settings"
        cause = "Permissions are bypassed, so any text that misleads the agent can run any command."
        yield Diagnostic("warning", source, cause, "List the tools that the task needs in `--allowedTools` instead.")
    if step.permission("*") == "write":
        cause = "`write-all` gives the job's token every permission."
        yield Diagnostic("warning", PERMISSIONS, cause, "List the few that the job needs.")


def _of_untrusted_input(case: Case) -> Iterator[Diagnostic]:
    step = case.config.step
    prompt = step.inputs.get("prompt")
    for expression in map(str.strip, EXPRESSION.findall(prompt.text if prompt else "")):
        if _OUTSIDERS_TEXT.fullmatch(expression):
            cause = f"`{expression}` puts text that an outsider may have written into the prompt as your orders."
            remedy = "Give the number and let the agent read the thread, or set `track_progress`, which sanitises it."
            yield Diagnostic("warning", "prompt", cause, remedy)
    on_fork = case.sandboxes.get(ON_A_FORK)
    is_contained = on_fork and on_fork.applies and on_fork.commands_only_push
    for checkout in (
        step.checkouts if case.event in ("pull_request_target", "workflow_run") and not is_contained else ()
    ):
        if (ref := checkout.inputs.get("ref")) and _PULL_HEAD.search(ref.text) and case.allows(*_RUN_ANY_CODE):
            cause = f"On `{case.event}` this may check out a fork's code, which the agent may run with the job's power."
            yield checkout.locate(Diagnostic("warning", "ref", cause, "Allow less, or exclude forks with an `if`."))


def _of_exposure(case: Case) -> Iterator[Diagnostic]:
    for name, spec, _ in input_table():
        value = getattr(case.config.inputs, name)
        if value and name in _EXPOSING:
            yield Diagnostic("warning", name, *_EXPOSING[name])
        elif value and spec.secret and not has_unknown(value):
            remedy = "If it is a real one, revoke it and use a secret."
            yield Diagnostic("warning", name, f"`{name}` is written out in the workflow.", remedy)
