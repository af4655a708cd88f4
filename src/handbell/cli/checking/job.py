"""What a step needs from its job and does not get (a checkout, a key, permissions), and what it risks there."""

import re
from collections.abc import Iterator

from handbell.auth.clouds import CLOUDS
from handbell.cli.checking.cases import ON_A_FORK, THREAD_EVENTS, Case
from handbell.cli.checking.step_config import has_unknown
from handbell.cli.diagnostics import Diagnostic, finding
from handbell.cli.expressions import EXPRESSION
from handbell.cli.workflows import CALLED
from handbell.domain.inputs import input_table
from handbell.domain.rules import CI, INLINE, Rule, mcp_name

_JOB_TOKEN = re.compile(r"\$\{\{\s*(github\.token|secrets\.github_token)\s*\}\}", re.IGNORECASE)
_MODEL_VARIABLE = re.compile(
    r"ANTHROPIC_(API_KEY|AUTH_TOKEN|FEDERATION_RULE_ID|PROFILE)|CLAUDE_CODE_(OAUTH_TOKEN|USE_\w+)"
)
_MODEL_INPUTS = ("anthropic_api_key", "claude_code_oauth_token", "anthropic_federation_rule_id")
_CI_SCOPES = ("actions", "checks", "statuses")  # `gh pr view` asks for the results of all three
# Commands that write, with the permissions of which any one will do.
_WRITES = {
    "git push": ("contents",),
    "gh pr create": ("pull-requests",),
    "gh pr review": ("pull-requests",),
    "gh pr comment": ("pull-requests", "issues"),
    "gh issue create": ("issues",),
    "gh issue comment": ("issues", "pull-requests"),
    "gh issue edit": ("issues", "pull-requests"),
}
_OUTSIDERS_TEXT = re.compile(
    r"github\.(?:head_ref|event\.(?!inputs)[\w.]*\.(?:body|title|message))"
    r"|(?:steps|needs)\.[\w-]+\.outputs\.(?:[\w-]+[_-])?(?:body|title|comments?|logs?)"
)
# On these the agent reads a thread that anyone can write in, or the results of a fork's code.
_OPEN_EVENTS = {*THREAD_EVENTS, "workflow_run"} - {"pull_request"}
_PULL_HEAD = re.compile(r"head[._](sha|ref|branch)|refs/pull/")
# If a rule lets one of these through, it lets anything through.
_RUN_ANY_CODE = (
    *("bash -c x", "sh -c x", "python -c x", "python3 -c x", "node -e x", "git -c x", "make --eval x"),
    *("npx x", "npm exec x", "pnpm exec x", "yarn exec x", "bunx x", "uv run x", "uvx x"),
)


def missing_checkout(case: Case) -> Iterator[Diagnostic]:
    step = case.step
    # A script, or an action that is not GitHub's own, may clone the repository.
    may_be_cloned = not all(earlier.uses.startswith("actions/") for earlier in step.earlier)
    if step.job and not (step.checkouts or may_be_cloned or (step.is_base and case.mode != "tag")):
        yield finding("no_checkout_in_tag_mode" if case.mode == "tag" else "no_checkout")


def model_credential(case: Case) -> Iterator[Diagnostic]:
    names = (*_MODEL_INPUTS, *(cloud.input for cloud in CLOUDS))
    given = any(getattr(case.inputs, name) or case.unknown_in(name) for name in names)
    if not (given or "apiKeyHelper" in case.settings or any(map(_MODEL_VARIABLE.fullmatch, case.variables))):
        yield finding("no_model_credential")
    if (case.inputs.claude_code_oauth_token or "CLAUDE_CODE_OAUTH_TOKEN" in case.variables) and not case.uses_cloud:
        yield finding("untried_oauth_token")


def forge_credential(case: Case) -> Iterator[Diagnostic]:
    step, inputs, lacks = case.step, case.inputs, case.step.platform.lacks
    federates = inputs.anthropic_federation_rule_id and not (inputs.anthropic_api_key or inputs.claude_code_oauth_token)
    uses_exchange = not (step.is_base or inputs.github_token or inputs.github_app_id)
    has_id_token = step.permission("id-token") == "write" or (step.permissions is None and case.event == CALLED)
    if "apps" in lacks and not (step.is_base or inputs.github_token):
        yield finding("forge_without_apps", why=lacks["apps"])
    if "api_commits" in lacks and inputs.commits_by_api:
        yield finding("forge_without_api_commits", why=lacks["api_commits"])
    if "identity_tokens" in lacks:
        if federates:
            yield finding("forge_without_identity_tokens", why=lacks["identity_tokens"])
        return
    if uses_exchange:
        yield finding("untried_exchange" if has_id_token else "exchange_without_id_token")
    if federates and not has_id_token:
        yield finding("federation_without_id_token")


def missing_permissions(case: Case) -> Iterator[Diagnostic]:
    """The job's `permissions` bind only its own token. Another token's are not written in the workflow."""
    step = case.step
    if step.permissions is None or not _JOB_TOKEN.fullmatch(step.input("github_token")):
        return
    for name, scopes, command in () if case.inputs.dry_run else _writes(case):
        if all(step.permission(scope) != "write" for scope in scopes):
            yield finding(name, scope=scopes[0], command=command)
    reads_ci = case.policy.server(CI) or case.has_unasked_shell or case.allows("gh pr view 1", "gh pr checks 1")
    lacking = [f"{scope}: read" for scope in _CI_SCOPES if step.permission(scope) == "none"]
    if reads_ci and lacking:
        yield finding("cannot_read_ci", lacking=lacking)


def _writes(case: Case) -> Iterator[tuple[str, tuple[str, ...], str]]:
    """For each write: the finding, the permissions of which any one will do, and the command if it is one."""
    opens_pull_request = case.inputs.create_pull_request != "false"
    if case.mode == "tag":
        yield "cannot_comment", ("issues",) if case.on == "issue" else ("pull-requests", "issues"), ""
        # With a prompt, a token that cannot push is how a workflow says that it only reviews.
        expects_changes = not case.inputs.prompt or opens_pull_request
        if expects_changes and case.policy.may_commit and case.policy.offers("Edit", "Write"):
            yield "cannot_push", ("contents",), ""
        if opens_pull_request:
            yield "cannot_open_pull_request", ("pull-requests",), ""
    if mcp_name(INLINE, "create_inline_comment") in case.policy.allow and case.on == "pull request":
        yield "cannot_comment_inline", ("pull-requests",), ""
    for rule in map(Rule.parse, case.args.allowed):
        for command, scopes in _WRITES.items():
            if rule.tool == "Bash" and (rule.scope or "").startswith(command):
                yield "cannot_run_command", scopes, command


def risks(case: Case) -> Iterator[Diagnostic]:
    """Settings that work, at a price that their author may not know."""
    step = case.step
    yield from _any_command(case)
    if case.inputs.allowed_non_write_users and not case.admits_outsiders:
        yield finding("outsiders_without_token")
    if step.permission("*") == "write":
        yield finding("write_all")
    for expression in map(str.strip, EXPRESSION.findall(step.input("prompt"))):
        if _OUTSIDERS_TEXT.fullmatch(expression):
            yield finding("outsiders_text_in_prompt", expression=expression)
    for name, spec, _ in input_table():
        value = getattr(case.inputs, name)
        if value and name in ("show_full_output", "bypass_relay"):
            yield finding(name)
        elif value and spec.secret and not has_unknown(value):
            yield finding("secret_written_out", name=name)


def _any_command(case: Case) -> Iterator[Diagnostic]:
    """The worst way in which someone else's text or code meets an agent that can run anything."""
    if not case.allows(*_RUN_ANY_CODE):
        return
    rules = [str(rule) for rule in case.bash_rules if any(map(rule.covers_command, _RUN_ANY_CODE))]
    on_fork = case.sandboxes.get(ON_A_FORK)
    is_contained = on_fork and on_fork.applies and on_fork.commands_only_push
    of_head = [checkout for checkout in case.step.checkouts if _PULL_HEAD.search(checkout.input("ref"))]
    if case.admits_outsiders:
        yield finding("outsiders_run_any_command", rules=rules)
    if case.request.bypassed:
        yield finding("permissions_bypassed", name="claude_args" if case.args.permission_mode else "settings")
    if case.event in ("pull_request_target", "workflow_run") and of_head and not is_contained:
        yield from (checkout.locate(finding("fork_checked_out", event=case.event)) for checkout in of_head)
    elif case.event in _OPEN_EVENTS and not (case.admits_outsiders or case.request.bypassed or case.may_be_sandboxed):
        yield finding("any_command_without_sandbox", rules=rules)
