import fcntl
import os
import sys

import pytest

from handbell.checks.script import KEPT_BYTES, Script
from handbell.runner.processes import Processes
from handbell.secrets.matcher import Matcher


@pytest.fixture
def script(tmp_path):
    return lambda text: Script(text, Processes({"PATH": os.environ["PATH"]}), tmp_path)


@pytest.mark.parametrize("text", ["false\necho on", "false | cat\necho on"])
async def test_any_failing_command_ends_it(script, text):
    run = script(text)
    assert (await run.run(), run.output(str)) == (1, "")


async def test_only_the_end_of_the_output_is_kept_in_plain_text_without_secrets(script):
    redact = Matcher(["a-secret-value"], shapes=True).redact
    run = script(r"seq 1000000; printf '\377\0a-secret\033[31m-value\r\n' >&2")
    assert await run.run() == 0
    output = run.output(redact)
    assert output.startswith("…\n") and output.endswith("1000000\n\ufffd[REDACTED]") and len(output) < KEPT_BYTES


@pytest.mark.parametrize("prefix", ["", "setsid"] if sys.platform == "linux" else [""])
async def test_a_server_that_it_leaves_is_ended(script, tmp_path, prefix):
    server = "import fcntl, time; fcntl.flock(f := open('lock', 'w'), fcntl.LOCK_EX); "
    server += "open('up', 'w'); time.sleep(30); open('lived', 'w')"
    assert await script(f'{prefix} {sys.executable} -c "{server}" &\nuntil [ -e up ]; do sleep 0.01; done').run() == 0
    with (tmp_path / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # blocks for as long as the server lives
    assert not (tmp_path / "lived").exists()
