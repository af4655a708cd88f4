"""What the job's own page says of a run: the step summary, and a word when nothing was published."""

from handbell.delivery.receipt import Receipt
from handbell.domain.ledger import Published, Pushed, Refused, Withheld
from handbell.domain.outcome import Outcome
from handbell.report.analysis import Analysis
from handbell.report.summary import render_report
from handbell.report.withheld import render_withheld
from handbell.runner.files import read_plain
from handbell.sandbox.environment import stand_in_summary
from handbell.stages.state import Run
from handbell.templating import render

PATCH_LIMIT = 400_000
AGENT_SUMMARY_LIMIT = 300_000


def report_of(run: Run, outcome: Outcome, analysis: Analysis) -> str:
    request = run.request
    return render_report(
        analysis,
        outcome=outcome,
        mode=request.mode.name if request else "",
        why=request.mode.why if request else "",
        warnings=run.log.warnings,
        messages_to_show=run.transcript.messages if request and request.inputs.display_report else (),
    )


def step_summary(run: Run, receipt: Receipt, report: str) -> str:
    return render(
        "delivery/summary.md",
        unposted=receipt.unposted,
        dry_run=bool(run.request and run.request.inputs.dry_run),
        withheld=render_withheld(run.ledger.all(Withheld)),
        patch=receipt.patch,
        patch_limit=PATCH_LIMIT,
        from_agent=read_plain(stand_in_summary(run.job), AGENT_SUMMARY_LIMIT).decode(errors="replace"),
        report=report,
    )


def warn_of_silence(run: Run, outcome: Outcome, receipt: Receipt, analysis: Analysis) -> None:
    """A green run in which the agent's words or commits did not get out must not look like any other."""
    log, ledger, request = run.log, run.ledger, run.request
    if request is None or request.mode.comments or not outcome.succeeded:
        return
    has_published = bool(ledger.last(Published) or ledger.last(Withheld) or receipt.has_commented)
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
