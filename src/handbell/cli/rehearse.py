"""`handbell try`: a workflow's step, rehearsed on this machine."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from handbell.domain.errors import Problem


def command(
    named: Annotated[list[str] | None, typer.Argument(metavar="WORKFLOW|URL", hidden=True)] = None,
    job: Annotated[str, Option(metavar="ID", help="The job, if several steps would run.")] = "",
    step: Annotated[str, Option(metavar="NAME", help="The step's id, name or line, likewise.")] = "",
    issue: Annotated[str, Option(metavar="TEXT", help="Open an issue. The first line is its title.")] = "",
    pr: Annotated[bool, Option("--pr", help="Open the current branch as a pull request.")] = False,
    base: Annotated[str, Option(metavar="BRANCH", help="Its base. By default, the default branch.")] = "",
    comment: Annotated[str, Option(metavar="TEXT", help="Comment on the issue or pull request.")] = "",
    label: Annotated[str, Option(metavar="NAME", help="Put a label on it.")] = "",
    assign: Annotated[str, Option(metavar="LOGIN", help="Assign it to someone.")] = "",
    event: Annotated[str, Option(metavar="NAME", help="The event, if it is not the obvious one.")] = "",
    payload: Annotated[Path | None, Option(metavar="FILE", help="Take the event from a JSON payload.")] = None,
    values: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Give an expression its value: inputs.topic=docs.")
    ] = None,
    patch: Annotated[Path | None, Option(metavar="FILE", help="Keep the changes, for `git apply`.")] = None,
    transcript: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the transcript, for `handbell report`.")
    ] = None,
    verbose: Annotated[bool, Option("--verbose", "-v", help="Unfold the log, and show the step summary.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Start without asking.")] = False,
    demo: Annotated[bool, Option("--demo", help="Fix a bug in a sample repository, with a scripted model.")] = False,
    live: Annotated[bool, Option("--live", help="With --demo: use the real model and your key.")] = False,
) -> None:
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
    from handbell.cli.trial.demo import run_demo
    from handbell.cli.trial.options import EventOptions, RunOptions, StepOptions, parse_names, parse_values
    from handbell.cli.trial.run import run_trial

    workflow, url = parse_names(named or [])
    target = StepOptions(workflow, job.strip(), step.strip(), parse_values(values or []))
    described = EventOptions(
        issue, pr, base.strip(), url, comment, label.strip(), assign.strip(), event.strip().lower(), payload
    )
    options = RunOptions(patch=patch, transcript=transcript, verbose=verbose, confirmed=yes)
    if live and not demo:
        raise Problem("`--live` belongs to `--demo`.", "Leave it out: your own workflows always use the real model.")
    if demo and (target, described) != (StepOptions(), EventOptions()):
        raise Problem("`--demo` brings its own workflow and event.", "Leave out either it or the options for those.")
    succeeded = run_demo(options, live=live) if demo else run_trial(Path.cwd(), target, described, options)
    raise typer.Exit(0 if succeeded else 1)
