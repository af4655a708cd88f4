"""What a step needs from its job and does not get: a checkout, a key, permissions."""

import re
from collections.abc import Iterator

from handbell.claude.names import CI, INLINE
from handbell.claude.rules import Rule, mcp_name
from handbell.cli.checking.cases import Case
from handbell.cli.diagnostics import Diagnostic, Level, Rank
from handbell.cli.workflows import CALLED, PERMISSIONS
from handbell.domain.inputs import Inputs
from handbell.report.tool_table import offered

_JOB_TOKEN = re.compile(r"\s*\$\{\{\s*(github\.token|secrets\.github_token)\s*\}\}\s*", re.IGNORECASE)
_MODEL_VARIABLES = re.compile(
    r"ANTHROPIC_(API_KEY|AUTH_TOKEN|FEDERATION_RULE_ID|PROFILE)|CLAUDE_CODE_(OAUTH_TOKEN|USE_\w+)"
)
_CLOUD_INPUTS = ("use_bedrock", "use_vertex", "use_foundry")
_MODEL_INPUTS = ("anthropic_api_key", "claude_code_oauth_token", "anthropic_federation_rule_id", *_CLOUD_INPUTS)
_FEDERATION = "Federation needs an identity token."
_UNTRIED_OAUTH = (
    "handbell has never been run with a subscription's OAuth token, and Anthropic's terms tell products built on the "
    "Agent SDK to use API keys.",
    "Watch the first run. Or give `anthropic_api_key` in its place, which is the sure way.",
)
_UNTRIED_EXCHANGE = (
    "The step gets its GitHub token from Anthropic's hosted exchange, against which handbell has never been run.",
    "Watch the first run. Or give `github_app_id` and its key, or `github_token: ${{ github.token }}`, with which "
    "the job's `permissions` apply and CI on the agent's pushes waits for a maintainer's approval.",
)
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


def missing_requirements(case: Case) -> Iterator[Diagnostic]:
    yield from _checkout(case)
    yield from _model_credential(case)
    yield from _features(case)
    yield from _identity_token(case)
    yield from _job_token(case)


def _checkout(case: Case) -> Iterator[Diagnostic]:
    step = case.config.step
    # A script, or an action that is not GitHub's own, may clone the repository.
    if not step.job or step.checkouts or not all(earlier.uses.startswith("actions/") for earlier in step.earlier):
        return
    remedy = "Add `- uses: actions/checkout@v6` before this step."
    if case.mode == "tag":
        yield Diagnostic("error", "", "No earlier step checks the repository out, as tag mode needs.", remedy)
    elif not step.is_base:
        yield Diagnostic("warning", "", "No earlier step checks the repository out for the agent.", remedy)


def _model_credential(case: Case) -> Iterator[Diagnostic]:
    config = case.config
    variables = (*config.step.env, *config.settings.get("env", ()))
    given = any(getattr(config.inputs, name) or config.unknown_in(name) for name in _MODEL_INPUTS)
    if not (given or "apiKeyHelper" in config.settings or any(map(_MODEL_VARIABLES.fullmatch, variables))):
        cause = "The step has no credential for the model, so it fails unless its runner or an earlier step sets one."
        yield Diagnostic("warning", "", cause, "Give `anthropic_api_key: ${{ secrets.ANTHROPIC_API_KEY }}`.")
    has_oauth_token = config.inputs.claude_code_oauth_token or "CLAUDE_CODE_OAUTH_TOKEN" in variables
    if has_oauth_token and not any(getattr(config.inputs, name) for name in _CLOUD_INPUTS):
        yield Diagnostic("warning", "claude_code_oauth_token", *_UNTRIED_OAUTH, Rank.UNTRIED)


def _features(case: Case) -> Iterator[Diagnostic]:
    step, inputs = case.config.step, case.config.inputs
    lacks = step.platform.lacks
    if "apps" in lacks and not (step.is_base or inputs.github_token):
        cause = f"The step has no `github_token`. {lacks['apps']}"
        yield Diagnostic("error", "", cause, "Give `github_token: ${{ github.token }}`, or a personal token.")
    if "api_commits" in lacks and inputs.commits_by_api:
        yield Diagnostic("error", "use_commit_signing", lacks["api_commits"], "Set `ssh_signing_key` instead.")
    if "identity_tokens" in lacks and _federates(inputs):
        yield Diagnostic("error", "anthropic_federation_rule_id", _FEDERATION, lacks["identity_tokens"])


def _federates(inputs: Inputs) -> bool:
    has_key = inputs.anthropic_api_key or inputs.claude_code_oauth_token
    return bool(inputs.anthropic_federation_rule_id) and not has_key


def _identity_token(case: Case) -> Iterator[Diagnostic]:
    step, inputs = case.config.step, case.config.inputs
    if "identity_tokens" in step.platform.lacks:
        return
    uses_exchange = not (step.is_base or inputs.github_token or inputs.github_app_id)
    if step.permission("id-token") == "write" or (step.permissions is None and case.event == CALLED):
        if uses_exchange:
            yield Diagnostic("warning", "", *_UNTRIED_EXCHANGE, Rank.UNTRIED)
        return
    if uses_exchange:
        remedy = "Give `github_token: ${{ github.token }}`, or add `id-token: write` to use the Claude app."
        cause = "The step has no `github_token`, and the job lacks `id-token: write`."
        yield Diagnostic("error", PERMISSIONS, cause, remedy)
    if _federates(inputs):
        yield Diagnostic("error", PERMISSIONS, _FEDERATION, "Add `id-token: write` to `permissions`.")


def _job_token(case: Case) -> Iterator[Diagnostic]:
    """The job's `permissions` bind only its own token. Another token's are not written in the workflow."""
    step = case.config.step
    token = step.inputs.get("github_token")
    if step.permissions is None or not token or not _JOB_TOKEN.fullmatch(token.text):
        return
    for level, purpose, scopes in _writes(case):
        if all(step.permission(scope) != "write" for scope in scopes):
            cause = f"The job's token lacks `{scopes[0]}: write`, which {purpose} needs."
            yield Diagnostic(level, PERMISSIONS, cause, f"Add `{scopes[0]}: write` to `permissions`.")
    reads_ci = case.policy.server(CI) or case.has_unasked_shell or case.allows("gh pr view 1", "gh pr checks 1")
    lacking = ", ".join(f"`{scope}: read`" for scope in _CI_SCOPES if step.permission(scope) == "none")
    if reads_ci and lacking:
        cause = (
            f"The job's token lacks {lacking}. In a private repository the agent then cannot read all of CI, "
            "and `gh pr view` can fail."
        )
        yield Diagnostic("warning", PERMISSIONS, cause, f"Add {lacking} to `permissions`.")


def _writes(case: Case) -> Iterator[tuple[Level, str, tuple[str, ...]]]:
    if case.config.inputs.dry_run:
        return
    tools = dict(offered(case.policy))
    if case.mode == "tag":
        yield "error", "the tracking comment", ("issues",) if case.on == "issue" else ("pull-requests", "issues")
        # With a prompt, a token that cannot push is how a workflow says that it only reviews.
        expects_changes = not case.config.inputs.prompt or case.config.inputs.create_pull_request != "false"
        if expects_changes and case.policy.may_commit and tools.keys() & {"Edit", "Write"}:
            yield "warning", "pushing the agent's changes", ("contents",)
        if case.config.inputs.create_pull_request != "false":
            yield "error", "`create_pull_request`", ("pull-requests",)
    if mcp_name(INLINE, "create_inline_comment") in case.policy.allow and case.on == "pull request":
        yield "warning", "an inline comment", ("pull-requests",)
    for rule in map(Rule.parse, case.config.args.allowed):
        for command, scopes in _WRITES.items():
            if rule.tool == "Bash" and (rule.scope or "").startswith(command):
                yield "warning", f"the allowed `{command}`", scopes
