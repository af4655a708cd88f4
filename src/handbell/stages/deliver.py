"""Deliver: the one way out of a run, however it ended. Each part is tried whatever became of the others."""

import asyncio
from dataclasses import replace

from handbell.delivery.publication import Publication
from handbell.delivery.receipt import Receipt
from handbell.delivery.steps import REVOKE_FROM, TIDY_BY, Troubles, outcome_of_error
from handbell.delivery.summary import report_of, step_summary, warn_of_silence
from handbell.domain.ledger import Pushed
from handbell.domain.outcome import Outcome
from handbell.domain.outputs import Outputs, Result
from handbell.report.analysis import Analysis, analyse
from handbell.stages.state import Run


async def deliver(run: Run, outcome: Outcome) -> Result:
    troubles, receipt = Troubles(run), Receipt()
    outcome = replace(outcome, answer=outcome.answer or run.transcript.answer)
    await run.processes.end_all()
    publishing = asyncio.create_task(_publish(run, outcome, troubles, receipt))
    await asyncio.gather(_revoke(run, troubles, publishing), _tidy(run, troubles, publishing))

    outcome = troubles.verdict(outcome)
    for text in dict.fromkeys(troubles.messages(outcome)):
        run.log.error(text)
    outputs, report = _outputs(run, outcome, receipt), outcome.message
    try:
        analysis = analyse(run.transcript.messages)
        outputs = _with_figures(outputs, analysis) if run.transcript.messages else outputs
        warn_of_silence(run, outcome, receipt, analysis)
        report = report_of(run, outcome, analysis)
    except Exception as error:  # a report is not worth the outputs, or the patch in the summary
        run.log.warning(f"Writing the report failed. {outcome_of_error(error, run.log).message}")
    run.log.info(_last_lines(outcome, outputs))
    return Result(outputs, run.log.redact(step_summary(run, receipt, report)))


async def _publish(run: Run, outcome: Outcome, troubles: Troubles, receipt: Receipt) -> None:
    if not run.transcript.messages:
        run.transcript.discard_earlier()
    if run.request:
        await Publication(run, run.request, outcome, troubles, receipt).publish()


async def _revoke(run: Run, troubles: Troubles, publishing: asyncio.Task[None]) -> None:
    await run.deadlines.wait(publishing, after_cancel=REVOKE_FROM)
    if run.token:
        await troubles.attempt("Revoking the token", run.token.revoke(), after_cancel=TIDY_BY, matters=False)


async def _tidy(run: Run, troubles: Troubles, publishing: asyncio.Task[None]) -> None:
    await troubles.attempt("Delivery", publishing, after_cancel=TIDY_BY, seconds=None)  # each part has its limit
    await troubles.attempt("Putting back the credentials", run.resources.aclose(), after_cancel=TIDY_BY, matters=False)


def _outputs(run: Run, outcome: Outcome, receipt: Receipt) -> Outputs:
    return Outputs(
        conclusion="success" if outcome.succeeded else "failure",
        result=run.log.redact(outcome.answer),
        structured_output=run.log.redact(outcome.structured_output),
        execution_file=str(run.transcript.path) if run.transcript.messages else "",
        branch_name=_branch_name(run, receipt),
        pull_request_url=receipt.pull_request_url,
        comment_url=receipt.comment_url,
        github_token=run.token.current if run.token else "",
    )


def _with_figures(outputs: Outputs, analysis: Analysis) -> Outputs:
    cost = "" if analysis.cost_usd is None else f"{analysis.cost_usd:.4f}"
    return replace(outputs, session_id=analysis.session_id, num_turns=str(analysis.turns), cost_usd=cost)


def _last_lines(outcome: Outcome, outputs: Outputs) -> str:
    places = {"Answer": outputs.comment_url, "Branch": outputs.branch_name, "Pull request": outputs.pull_request_url}
    conclusion = f"Conclusion: {outputs.conclusion}{'' if outcome.succeeded else f' ({outcome.ending})'}."
    return "\n".join([*(f"{name}: {place}" for name, place in places.items() if place), conclusion])


def _branch_name(run: Run, receipt: Receipt) -> str:
    branch, delivered = run.plan and run.plan.branch, receipt.delivered
    if run.request and run.request.inputs.dry_run:
        return ""
    if branch and delivered:
        return branch.name if branch.is_own and delivered.on_branch else next(iter(delivered.side_branches), "")
    by_api = run.facts and run.facts.committer and run.facts.committer.published and run.ledger.last(Pushed)
    return by_api.ref.removeprefix("refs/heads/") if by_api else run.job.variable("CLAUDE_BRANCH")
