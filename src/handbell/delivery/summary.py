"""What the job's own page says of a run: the outputs, the step summary, and a warning when nothing was published."""

from dataclasses import replace

from handbell.boot.paths import read_plain
from handbell.delivery.closing import fit_patches
from handbell.delivery.deliverables import Delivery
from handbell.domain.ledger import Checked, Published, Pushed, Refused, Withheld
from handbell.domain.outcome import Outputs, Result
from handbell.events.request import Request
from handbell.report.analysis import Reason
from handbell.report.summary import render_report, titled
from handbell.runner.steps import outcome_of_error
from handbell.text.templating import render

PATCH_LIMIT = 400_000
AGENT_SUMMARY_LIMIT = 300_000


def summarise(delivery: Delivery) -> Result:
    services, run, outcome = delivery.services, delivery.run, delivery.outcome
    log, messages, request = services.log, run.transcript.messages, run.request
    verified = [each.result.passed for each in services.ledger.all(Checked) if each.source == "verify"]
    outputs = Outputs(
        conclusion="success" if outcome.succeeded else "failure",
        result=log.redact(outcome.answer),
        structured_output=log.redact(outcome.structured_output),
        execution_file=str(run.transcript.path) if messages else "",
        branch_name=delivery.branch_name,
        pull_request_url=delivery.pull_request_url,
        findings=str(services.ledger.count_findings()),
        verified=str(verified[-1]).lower() if verified else "",
        comment_url=delivery.comment_url,
        github_token=run.token.current if run.token else "",
    )
    report = outcome.message
    try:
        analysis = delivery.analysis
        if messages:
            cost = "" if analysis.cost_usd is None else f"{analysis.cost_usd:.4f}"
            outputs = replace(outputs, session_id=analysis.session_id, num_turns=str(analysis.turns), cost_usd=cost)
        if request and outcome.succeeded and not request.mode.has_tracking_comment:
            _warn_of_silence(delivery, request)
        mode, why = (request.mode.name, request.mode.why) if request else ("", "")
        shown = messages if request and request.inputs.display_report else ()
        report = render_report(
            analysis, outcome=outcome, mode=mode, why=why, warnings=log.warnings, messages_to_show=shown
        )
    except Exception as error:  # a report is not worth the outputs, or the patch in the summary
        log.warning(f"Writing the report failed. {outcome_of_error(error, log).message}")
    log.info(render("delivery/last_lines.txt", outcome=outcome, outputs=outputs))
    summary = render(
        "delivery/summary.md",
        status=delivery,
        withheld=titled(services.ledger.all(Withheld)),
        patches=fit_patches(delivery.patches, PATCH_LIMIT),
        from_agent=read_plain(services.job.agent_summary, AGENT_SUMMARY_LIMIT).decode(errors="replace"),
        report=report,
    )
    return Result(outputs, log.redact(summary))


def _warn_of_silence(delivery: Delivery, request: Request) -> None:
    """A green run in which the agent's words or commits did not get out must not look like any other."""
    log, ledger, analysis, gate = delivery.services.log, delivery.services.ledger, delivery.analysis, delivery.run.gate
    has_published = bool(ledger.last(Published) or ledger.last(Withheld) or delivery.has_commented)
    refusals = [each for each in ledger.all(Refused) if not (has_published if each.publishes else ledger.last(Pushed))]
    did_nothing = not ((gate and gate.writes_made) or analysis.edits or delivery.has_changes or ledger.last(Pushed))
    denials = [denial for denial in analysis.denials if not has_published and (denial.publishes or did_nothing)]
    for refusal in refusals:
        log.warning(f"The agent tried {refusal.what}, and was refused. {refusal.reason}")
    if denials:
        rules = list(dict.fromkeys(denial.rule for denial in denials if denial.rule))
        reasons = list(dict.fromkeys(each.reason for each in denials if each.reason is not Reason.NO_RULE))
        is_open = request.inputs.allowed_non_write_users
        log.warning(
            render("delivery/denied.txt", did_nothing=did_nothing, rules=rules, reasons=reasons, is_open=is_open)
        )
    if not (has_published or refusals or denials or "github" in request.inputs.bypass_relay):
        advice = "; `use_sticky_comment: true` would post it" if request.subject else ""
        log.notice(f"The agent published nothing. Its final message is the `result` output{advice}.")
