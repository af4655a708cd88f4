"""Every output of the action: one table, from which action.yml and the reference are generated."""

from dataclasses import dataclass, field


def _output(description: str, *, base: bool = False) -> str:
    return field(default="", metadata={"description": description, "base": base})


@dataclass(frozen=True, kw_only=True)
class Outputs:
    conclusion: str = _output("`success`, `failure` or `skipped`.", base=True)
    skip_reason: str = _output("Why nothing ran: `no_trigger`, `handed_over`, `unchanged` or `workflow_validation`.")
    result: str = _output("The agent's final message.", base=True)
    structured_output: str = _output("The result of `--json-schema`, as compact JSON.", base=True)
    execution_file: str = _output("The path of the transcript, a JSON array.", base=True)
    session_id: str = _output("The session, for `--resume` in a later step.", base=True)
    branch_name: str = _output("The branch of handbell's that holds the work, if GitHub has it.")
    pull_request_url: str = _output(
        "The pull request that the agent opened, or `create_pull_request` opened or updated."
    )
    verified: str = _output("Whether `verify` passed on the work: `true`, `false`, or empty if nothing was checked.")
    findings: str = _output(
        "How many findings stand: the run's own, and the job's earlier ones that are not resolved or dismissed and "
        "whose line is unchanged. With `skip_reason: unchanged`, the last run's number."
    )
    comment_url: str = _output("The comment that holds the answer.")
    num_turns: str = _output("How many turns the agent took.", base=True)
    cost_usd: str = _output("What the run cost, as Claude Code estimates it.", base=True)
    github_token: str = _output("The token used. An app's token is revoked before later steps start.")


@dataclass(frozen=True)
class Result:
    outputs: Outputs
    summary: str = ""
