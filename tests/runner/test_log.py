import io

from fakes import JobLog
from hypothesis import given
from hypothesis import strategies as st

from handbell.runner.log import Log

TEXTS = st.lists(st.sampled_from(["::error::x", "::add-mask::a", "\n", "\r", " ", "\t", "%0A", "a"])).map("".join)


def as_the_runner_reads(text):
    shown = JobLog()
    for line in io.StringIO(text, newline=None):
        shown.feed(line.removesuffix("\n"))
    return shown


@given(TEXTS)
def test_no_text_acts_as_a_command(text):
    log = Log(stream := io.StringIO(), str)
    log.group(text, text)
    log.warning(text)
    shown = as_the_runner_reads(stream.getvalue())
    assert [line.command for line in shown.lines if line.command] == ["group", "endgroup", "warning"]
    assert shown.masks == []


def test_a_secret_is_masked_once_and_a_warning_given_once(log, secrets, logged):
    for _ in range(2):
        secrets.add("made-up-secret-value")
        log.warning("Saw made-up-secret-value")
    mask, warning = logged().splitlines()
    assert (mask, "made-up" in warning) == ("::add-mask::made-up-secret-value", False)
