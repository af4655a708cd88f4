"""What the job's own page says of a run: the step summary, and a word when nothing was published."""

from handbell.domain.ledger import Published, Pushed, Refused, Withheld
from handbell.report.analysis import Analysis
from handbell.report.summary import render_report
from handbell.runner.files import read_plain
from handbell.sandbox.environment import stand_in_summary
from handbell.stages.publication import Publication
from handbell.stages.state import Run
from handbell.templating import render

PATCH_LIMIT = 400_000
AGENT_SUMMARY_LIMIT = 300_000


def step_summary(run: Run, publication: Publication, analysis: Analysis) -> str:
    request = run.request
    report = render_report(
        analysis,
        outcome=publication.outcome,
        mode=request.mode.name if request else "",
        why=request.mode.why if request else "",
        warnings=run.log.warnings,
        messages_to_show=run.transcript.messages if request and request.inputs.display_report else (),
    )
    return render(
        "delivery/summary.md",
        undelivered=publication.answer if publication.owes_comment and not publication.has_commented else "",
        dry_run=bool(request and request.inputs.dry_run),
        withheld=run.ledger.all(Withheld),
        patch=publication.patch,
        patch_limit=PATCH_LIMIT,
        from_agent=read_plain(stand_in_summary(run.job), AGENT_SUMMARY_LIMIT).decode(errors="replace"),
        report=report,
    )


def warn_of_silence(run: Run, publication: Publication, analysis: Analysis) -> None:
    """A green run in which the agent's words or commits did not get out must not look like any other."""
    log, ledger, request = run.log, run.ledger, run.request
    if request is None or request.mode.comments or not publication.outcome.succeeded:
        return
    has_published = bool(ledger.last(Published) or ledger.last(Withheld) or publication.has_commented)
    refusals = [each for each in ledger.all(Refused) if not (has_published if each.publishes else ledger.last(Pushed))]
    denials = [denial for denial in analysis.denials if denial.publishes and not has_published]
    for refusal in refusals:
        log.warning(f"The agent tried {refusal.what}, and was refused. {refusal.reason}")
    for denial in denials:
        log.warning(f"The agent tried to publish, and was denied. Add `{denial.rule}` to `--allowedTools`.")
    if not (has_published or refusals or denials or "github" in request.inputs.bypass_relay):
        log.notice(
            "The agent published nothing. Its final message is the `result` output"
            + ("; `use_sticky_comment: true` would post it." if request.reply else ".")
        )
