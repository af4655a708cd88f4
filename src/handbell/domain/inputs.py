"""Every input of the action: one table, from which action.yml and the reference are generated."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

from handbell.domain.ledger import VerdictName

T = TypeVar("T")
Actions = Literal["main", "base", "both"]


@dataclass(frozen=True)
class InputSpec:
    description: str
    secret: bool
    actions: Actions


def _input(default: T, description: str, *, secret: bool = False, actions: Actions = "main") -> T:
    return field(default=default, repr=not secret, metadata={"spec": InputSpec(description, secret, actions)})


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """A field's type says how its text is read. A tuple is a list, split at commas and line ends."""

    # What starts a run
    prompt: str = _input("", "What to do. Selects agent mode; with `track_progress`, tag mode's task.", actions="both")
    prompt_file: str = _input("", "A file that holds the prompt, in place of `prompt`.", actions="base")
    instructions: str = _input("", "Standing instructions that, unlike `prompt`, keep mention behaviour.")
    trigger_phrase: str = _input("@claude", "The text that summons the agent.")
    assignee_trigger: str = _input("", "A login whose assignment to an issue or pull request starts a run.")
    label_trigger: str = _input("claude", "A label that starts a run when put on an issue or pull request.")
    track_progress: bool = _input(False, "Run a `prompt` in tag mode, with the thread and a tracking comment.")
    issue_number: str = _input("", "The issue or pull request that a run with a `prompt` is about, on any event.")
    skip_unchanged: bool = _input(
        False, "Skip a push that leaves a pull request's diff as it was when this job last finished a run on it."
    )

    # Whose words count
    allowed_bots: tuple[str, ...] = _input((), "Bots that may start a run, or `*` for all.")
    allowed_non_write_users: tuple[str, ...] = _input(
        (), "Users without write access who may start a run, or `*` for all. Needs `github_token`."
    )
    include_comments_by_actor: tuple[str, ...] = _input(
        (), "Show the agent only these authors' comments. `*[bot]` means all bots."
    )
    exclude_comments_by_actor: tuple[str, ...] = _input(
        (), "Hide these authors' comments from the agent. `*[bot]` means all bots."
    )

    # Branches and commits
    base_branch: str = _input("", "Where new branches start. Empty means the default branch.")
    branch_prefix: str = _input("claude/", "The start of every branch name that handbell makes.")
    branch_name_template: str = _input(
        "",
        "A name for new branches, from `{{prefix}}`, `{{entityType}}`, `{{entityNumber}}`, `{{timestamp}}`, "
        "`{{sha}}`, `{{label}}` and `{{description}}`.",
    )
    bot_name: str = _input("", "The name on commits. Empty means the token's own account.")
    bot_id: str = _input("", "The account id in the commits' address. Empty means the token's own account.")
    use_commit_signing: bool = _input(False, "Commit through GitHub's API, so that GitHub signs the commits.")
    ssh_signing_key: str = _input(
        "", "A private SSH key that signs the commits. Wins over `use_commit_signing`.", secret=True
    )
    create_pull_request: Literal["false", "true", "draft"] = _input(
        "false", "Open a pull request for a new branch: `true` or `draft`."
    )
    protected_paths: str = _input(
        "", "Patterns as in `.gitignore`, by line or comma. A change to one is never pushed, and comes as a patch."
    )
    max_writes: int | None = _input(
        None,
        "How many writes the agent may make to GitHub, pushes and the tracking comment aside. "
        "Empty means 20 for someone without write access, and otherwise no limit.",
    )

    # GitHub credentials
    github_token: str = _input("", "The token for GitHub. Empty means an app's token.", secret=True)
    github_app_id: str = _input("", "The id or client id of your own GitHub App.")
    github_app_private_key: str = _input("", "The private key of your own GitHub App.", secret=True)
    additional_permissions: str = _input("", "More permissions for an app's token, one `name: level` a line.")

    # Model credentials
    anthropic_api_key: str = _input("", "An Anthropic API key.", secret=True, actions="both")
    claude_code_oauth_token: str = _input("", "A token from `claude setup-token`.", secret=True, actions="both")
    anthropic_federation_rule_id: str = _input("", "The workload identity federation rule.", actions="both")
    anthropic_organization_id: str = _input("", "The organization for federation.", actions="both")
    anthropic_service_account_id: str = _input("", "The service account for federation.", actions="both")
    anthropic_workspace_id: str = _input("", "The workspace for federation.", actions="both")
    anthropic_oidc_audience: str = _input(
        "", "The audience of the identity token. Empty means `https://api.anthropic.com`.", actions="both"
    )
    use_bedrock: bool = _input(False, "Reach the model through Amazon Bedrock.", actions="both")
    use_vertex: bool = _input(False, "Reach the model through Google Vertex AI.", actions="both")
    use_foundry: bool = _input(False, "Reach the model through Microsoft Foundry.", actions="both")

    # The agent
    claude_args: str = _input("", "Flags for Claude Code, quoted as in a shell.", actions="both")
    settings: str = _input("", "Claude Code settings for this run: JSON, or the path of a file.", actions="both")
    tools: str = _input("", "Custom tools, as a YAML list.")
    plugins: tuple[str, ...] = _input((), "Plugins to install, one `name@marketplace` a line.", actions="both")
    plugin_marketplaces: tuple[str, ...] = _input(
        (), "Marketplaces to add, one a line: a git URL, `owner/repo` or a path.", actions="both"
    )
    timeout_minutes: float | None = _input(
        None, "A deadline that still delivers the answer and the work. May be a fraction.", actions="both"
    )
    working_directory: str = _input(
        "", "Where the agent starts: a checkout below the workspace, or a package inside one.", actions="both"
    )
    sandbox: Literal["auto", "true", "false"] = _input(
        "auto",
        "Run the agent in a sandbox, on Linux. `auto`: in tag mode with no allow list, where it may then run any "
        "command, on a fork's code, and for someone without write access. `true`: always, or stop. `false`: never.",
        actions="both",
    )
    allowed_hosts: tuple[str, ...] = _input(
        (), "More hosts that the sandbox can reach: names, `*.name`, `name:PORT` and `localhost:PORT`.", actions="both"
    )
    verify: str = _input(
        "",
        "A bash script, such as `make test`, that must pass once the agent has changed something. "
        "A failure goes back to the agent, twice at most, and then fails the run.",
    )
    bypass_relay: tuple[Literal["github", "model"], ...] = _input(
        (),
        "What must not go through the relay: `github`, `model` or both. The agent then holds that credential.",
        actions="both",
    )
    path_to_claude_code_executable: str = _input("", "A Claude Code to run in place of the pinned one.", actions="both")
    path_to_bun_executable: str = _input("", "Accepted and ignored: handbell does not use Bun.", actions="both")
    use_node_cache: bool = _input(False, "Accepted and ignored: handbell does not use Node.js.", actions="base")

    # The result
    use_sticky_comment: bool = _input(False, "Keep one comment for each workflow, job and matrix entry.")
    classify_inline_comments: bool = _input(True, "Hold inline comments for one review. `false` posts each at once.")
    review_verdicts: tuple[VerdictName, ...] = _input(
        ("comment",), "What a review may conclude: `comment`, `request_changes`, `approve`."
    )
    include_fix_links: bool = _input(True, "In tag mode, add to each finding a link that opens it in Claude Code.")
    dry_run: bool = _input(False, "Write nothing to GitHub, and show in the summary what would have been written.")
    display_report: bool = _input(False, "Add the transcript, file content included, to the step summary.")
    show_full_output: bool = _input(False, "Log every message of the session, file content included.", actions="both")

    @property
    def commits_by_api(self) -> bool:
        return self.use_commit_signing and not self.ssh_signing_key

    @property
    def returns_structured_output(self) -> bool:
        """Known even if `claude_args` cannot be parsed."""
        return bool(re.search(r"(?im)^[^#\n]*--json.?schema", self.claude_args))

    @property
    def secrets(self) -> list[str]:
        return [value for name, spec, _ in input_table() if spec.secret and (value := getattr(self, name))]


def input_table() -> Iterator[tuple[str, InputSpec, Any]]:
    """Each input's name, description and default."""
    for entry in fields(Inputs):
        yield entry.name, entry.metadata["spec"], entry.default


# What the action's last step needs to deliver for a killed run. Only the token is a secret.
INPUTS_AFTER_A_KILL = (
    *("github_token", "github_app_id", "additional_permissions", "dry_run", "protected_paths", "use_commit_signing"),
    *("trigger_phrase", "label_trigger", "assignee_trigger", "branch_prefix", "branch_name_template"),
)
