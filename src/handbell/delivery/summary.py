"""What the job's own page says of a run: the outputs, the step summary, and a warning when nothing was published."""

from dataclasses import replace

from handbell.boot.paths import read_plain
from handbell.delivery.closing import fit_patches
from handbell.delivery.deliverables import Deliverables, DeliveryStatus
from handbell.domain.ledger import Checked, Published, Pushed, Refused, Withheld
from handbell.domain.outcome import Outcome, Outputs, Result
from handbell.events.request import Request
from handbell.report.analysis import Analysis, Reason, analyse
from handbell.report.summary import render_report
from handbell.report.withheld import titled
from handbell.runner.services import Services
from handbell.runner.steps import outcome_of_error
from handbell.text.templating import names, render

PATCH_LIMIT = 400_000
AGENT_SUMMARY_LIMIT = 300_000


def summarise(services: Services, deliverables: Deliverables, outcome: Outcome, status: DeliveryStatus) -> Result:
    log, transcript, request = services.log, deliverables.transcript, deliverables.request
    verified = [each.result.passed for each in services.ledger.all(Checked) if each.source == "verify"]
    outputs = Outputs(
        conclusion="success" if outcome.succeeded else "failure",
        result=log.redact(outcome.answer),
        structured_output=log.redact(outcome.structured_output),
        execution_file=str(transcript.path) if transcript.messages else "",
        branch_name=status.branch_name,
        pull_request_url=status.pull_request_url,
        findings=str(services.ledger.count_findings()),
        verified=str(verified[-1]).lower() if verified else "",
        comment_url=status.comment_url,
        github_token=deliverables.token.current if deliverables.token else "",
    )
    report = outcome.message
    try:
        analysis = analyse(transcript.messages, services.job.platform.lacks)
        outputs = _with_figures(outputs, analysis) if transcript.messages else outputs
        if request and outcome.succeeded and not request.mode.has_tracking_comment:
            _warn_of_silence(
                services,
                request,
                status,
                analysis,
                has_written=bool(deliverables.gate and deliverables.gate.writes_made),
            )
        report = render_report(
            analysis,
            outcome=outcome,
            mode=request.mode.name if request else "",
            why=request.mode.why if request else "",
            warnings=log.warnings,
            messages_to_show=transcript.messages if request and request.inputs.display_report else (),
        )
    except Exception as error:  # a report is not worth the outputs, or the patch in the summary
        log.warning(f"Writing the report failed. {outcome_of_error(error, log).message}")
    log.info(_last_lines(outcome, outputs))
    summary = render(
        "delivery/summary.md",
        forge=services.job.platform.name,
        unposted=status.unposted,
        status=status,
        dry_run=bool(request and request.inputs.dry_run),
        withheld=titled(services.ledger.all(Withheld)),
        patches=fit_patches(status.patches, PATCH_LIMIT),
        from_agent=read_plain(services.job.agent_summary, AGENT_SUMMARY_LIMIT).decode(errors="replace"),
        report=report,
    )
    return Result(outputs, log.redact(summary))


def _with_figures(outputs: Outputs, analysis: Analysis) -> Outputs:
    cost = "" if analysis.cost_usd is None else f"{analysis.cost_usd:.4f}"
    return replace(outputs, session_id=analysis.session_id, num_turns=str(analysis.turns), cost_usd=cost)


def _last_lines(outcome: Outcome, outputs: Outputs) -> str:
    places = {"Answer": outputs.comment_url, "Branch": outputs.branch_name, "Pull request": outputs.pull_request_url}
    conclusion = f"Conclusion: {outputs.conclusion}{'' if outcome.succeeded else f' ({outcome.ending})'}."
    return "\n".join([*(f"{name}: {place}" for name, place in places.items() if place), conclusion])


def _warn_of_silence(
    services: Services, request: Request, status: DeliveryStatus, analysis: Analysis, *, has_written: bool
) -> None:
    """A green run in which the agent's words or commits did not get out must not look like any other."""
    log, ledger = services.log, services.ledger
    has_published = bool(ledger.last(Published) or ledger.last(Withheld) or status.has_commented)
    refusals = [each for each in ledger.all(Refused) if not (has_published if each.publishes else ledger.last(Pushed))]
    did_nothing = not (has_written or analysis.edits or status.has_changes or ledger.last(Pushed))
    denials = [denial for denial in analysis.denials if not has_published and (denial.publishes or did_nothing)]
    for refusal in refusals:
        log.warning(f"The agent tried {refusal.what}, and was refused. {refusal.reason}")
    if denials:
        rules = names(list(dict.fromkeys(denial.rule for denial in denials if denial.rule)))
        reasons = "; ".join(dict.fromkeys(each.reason for each in denials if each.reason is not Reason.NO_RULE))
        what = (
            "tried to publish, and was denied" if not did_nothing else "was denied calls, and changed and wrote nothing"
        )
        remedy = f"Add {rules} to `--allowedTools`" if rules else "No rule would help"
        log.warning(f"The agent {what}. {remedy}{f' ({reasons})' if reasons else ''}.")
    if not (has_published or refusals or denials or "github" in request.inputs.bypass_relay):
        log.notice(
            "The agent published nothing. Its final message is the `result` output"
            + ("; `use_sticky_comment: true` would post it." if request.event.subject else ".")
        )
