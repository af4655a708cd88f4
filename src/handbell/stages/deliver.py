"""Deliver: the one way out of a run, however it ended. Each part is tried whatever became of the others."""

import asyncio
from dataclasses import replace

from handbell.domain.ledger import Pushed
from handbell.domain.outcome import Ending, Outcome
from handbell.domain.outputs import Outputs, Result
from handbell.report.analysis import Analysis, analyse
from handbell.stages.publication import Publication
from handbell.stages.state import Run
from handbell.stages.summary import step_summary, warn_of_silence
from handbell.stages.troubles import Troubles

# Seconds after a cancel. The runner kills the step at ten.
REVOKE_FROM = 6.7
TIDY_BY = 9.3


async def deliver(run: Run, outcome: Outcome) -> Result:
    troubles = Troubles(run)
    publication = Publication(run, replace(outcome, answer=outcome.answer or run.transcript.answer), troubles)
    await run.processes.end_all()
    publishing = asyncio.create_task(publication.publish())
    await asyncio.gather(_revoke(run, troubles, publishing), _tidy(run, troubles, publishing))

    outcome = publication.outcome
    analysis = analyse(run.transcript.messages)
    warn_of_silence(run, publication, analysis)
    for text in dict.fromkeys(troubles.messages(outcome)):
        run.log.error(text)
    outputs = _outputs(run, publication, analysis)
    run.log.info(f"Conclusion: {outputs.conclusion} ({outcome.ending}).")
    return Result(outputs, run.log.redact(step_summary(run, publication, analysis)))


async def _revoke(run: Run, troubles: Troubles, publishing: asyncio.Task[None]) -> None:
    await run.deadlines.wait(publishing, after_cancel=REVOKE_FROM)
    if run.token:
        await troubles.attempt("Revoking the token", run.token.revoke(), after_cancel=TIDY_BY, matters=False)


async def _tidy(run: Run, troubles: Troubles, publishing: asyncio.Task[None]) -> None:
    await troubles.attempt("Delivery", publishing, after_cancel=TIDY_BY)
    await troubles.attempt("Putting back the credentials", run.resources.aclose(), after_cancel=TIDY_BY, matters=False)


def _outputs(run: Run, publication: Publication, analysis: Analysis) -> Outputs:
    outcome, redact, has_run = publication.outcome, run.log.redact, bool(run.transcript.messages)
    reply = run.request and run.request.reply
    return Outputs(
        conclusion="success" if outcome.ending is Ending.SUCCESS else "failure",
        result=redact(outcome.answer),
        structured_output=redact(outcome.structured_output),
        execution_file=str(run.transcript.path) if has_run else "",
        session_id=analysis.session_id,
        branch_name=_branch_name(run, publication),
        pull_request_url=publication.pull_request_url,
        comment_url=reply.comment.url if reply and reply.comment and publication.has_commented else "",
        num_turns=str(analysis.turns) if has_run else "",
        cost_usd=f"{analysis.cost_usd or 0:.4f}" if has_run else "",
        github_token=run.token.current if run.token else "",
    )


def _branch_name(run: Run, publication: Publication) -> str:
    branch, delivered = run.plan and run.plan.branch, publication.delivered
    if run.request and run.request.inputs.dry_run:
        return ""
    if branch and delivered:
        return branch.name if branch.is_own and delivered.on_branch else delivered.side_branch
    by_api = run.facts and run.facts.committer and run.facts.committer.published and run.ledger.last(Pushed)
    return by_api.ref.removeprefix("refs/heads/") if by_api else run.job.variable("CLAUDE_BRANCH")
