"""`handbell try`: a workflow's step, rehearsed on this machine."""

from functools import wraps
from pathlib import Path
from typing import Any

import typer

from handbell.cli.trial.options import Options


@wraps(Options, assigned=("__annotations__",), updated=())  # so that typer takes its fields for the parameters
def command(**given: Any) -> None:
    """Rehearse a workflow's step on this machine, with the real model.

    The step runs on a copy of the repository, against a local GitHub. It is the one that the event would start, in the
    file WORKFLOW or else in any of the repository's.

    The copy includes what you have not committed. Nothing is written to GitHub, to your checkout or to your Claude
    settings, but the agent's commands run on this machine: in the sandbox where there is one, and else as you. The
    model is paid for with ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN. Exits with 1 if the step fails or skips.

    URL is a real issue, pull request or comment. It is copied, with the token that gh would use.

    \b
    Examples:
      handbell try --demo
      handbell try --issue "Totals are a cent short" --comment "@claude fix this" --patch fix.patch
      handbell try .github/workflows/review.yml --pr
      handbell try https://github.com/OWNER/REPO/pull/7 --comment "@claude is this safe?"
      handbell try --event workflow_dispatch --set inputs.topic=docs
      handbell try --event workflow_dispatch --pr  # for a step with `issue_number`
    """
    from handbell.cli.trial.run import run_demo, run_trial

    options = Options(**given)
    succeeded = run_demo(options) if options.demo else run_trial(Path.cwd(), options)
    raise typer.Exit(0 if succeeded else 1)
