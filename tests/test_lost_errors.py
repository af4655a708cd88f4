"""An error that nothing waited for is reported, without its secrets."""

import io

import pytest

from handbell.domain.errors import Problem
from handbell.main import _warn_of_lost_error
from handbell.runner.log import Log


def printed(error):
    stream = io.StringIO()
    _warn_of_lost_error(Log(stream, lambda text: text.replace("hunter2", "***")), {"exception": error})
    return stream.getvalue()


@pytest.mark.parametrize("kind", [Problem, RuntimeError])
def test_a_failed_background_task_gets_a_redacted_warning(kind):
    text = printed(kind("The key hunter2 is wrong."))
    assert "::warning::A background task failed." in text and "hunter2" not in text


@pytest.mark.parametrize("error", [None, ConnectionResetError()])
def test_a_client_that_hangs_up_is_no_news(error):
    assert not printed(error)
