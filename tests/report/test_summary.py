import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from transcripts import Transcript, converging, wandering

from handbell.domain.outcome import Ending, Outcome
from handbell.report.analysis import analyse
from handbell.report.summary import render_report

SUCCESS = Outcome(Ending.SUCCESS, answer="private")
TURN_LIMIT = Outcome(Ending.TURN_LIMIT, "The agent used all 60 turns.", "Raise `--max-turns`.")


def report(messages, outcome=SUCCESS, warnings=(), *, show=False):
    shown = messages if show else ()
    why = "`prompt`"
    return render_report(
        analyse(messages), outcome=outcome, mode="agent", why=why, warnings=warnings, messages_to_show=shown
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("converging", report(converging(), show=True)),
        ("wandering", report(wandering(), TURN_LIMIT, ["The rule `Raed` names no tool."])),
        ("never_started", report([], Outcome(Ending.PROBLEM, "There is no key.", "Set `anthropic_api_key`."))),
    ],
    ids=lambda value: value[:13],
)
def test_the_report_matches_its_snapshot(name, text, snapshot):
    assert text == snapshot(name, text)


def test_by_default_there_is_no_content_argument_or_answer():
    text = report(converging())
    assert not any(private in text for private in ("a - b", "private", "Fixed", "calc.py"))


def test_what_a_killed_run_cost_is_unknown_rather_than_nothing():
    assert "| unknown | unknown | `claude-opus` |" in report(converging()[:-1], Outcome(Ending.CRASH))


@given(
    st.lists(st.sampled_from(["```", "`", "~~~", "\\", "\n", "\r", "<!--", "</details>", "![a](b)", " "])).map("".join)
)
@example("\\\\</details>")
def test_no_text_breaks_out_of_its_place(text):
    messages = Transcript().say(text).call(f"a{text}", text, command=text).end().messages
    page = MarkdownIt().render(report(messages, Outcome(Ending.BUG, text), [text], show=True))
    assert "<h3>Answer</h3>" in page and page.count("</details>") == 1
    assert "<!--" not in page and "<img" not in page


def test_a_huge_run_fits_the_summary_and_keeps_its_answer():
    run = Transcript()
    for step in range(300):
        run.deny(f"mcp__a__{step}", "🙂" * 4000, text="`" * 4000)
    text = report(run.end(answer="Verdict").messages, warnings=[f"{n} " + "🙂 " * 900 for n in range(99)], show=True)
    assert len(text.encode()) < 900_000
    assert "The rest is left out" in text and "1,000 more characters" in text and text.endswith("> Verdict")
