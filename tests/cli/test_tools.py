import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from textwrap import indent

import pytest
import typer
from typer.testing import CliRunner

from handbell.cli import tools

PAGE = (Path(__file__).parents[2] / "docs" / "custom-tools.md").read_text(encoding="utf-8")


def handbell_tools(*arguments):
    app = typer.Typer()
    app.command()(tools.command)
    return CliRunner().invoke(app, arguments)


@pytest.fixture
def tutorial(tmp_path, monkeypatch):
    """A repository with the files that the tutorial has its reader write."""
    (tmp_path / ".git").mkdir()
    (tmp_path / ".handbell/tools").mkdir(parents=True)
    for name, source in re.findall(r"in `(\S+\.py)`:\n\n```python\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).write_text(source)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def workflow(tutorial):
    """The page's example of the `tools` input, in a workflow."""
    example = re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1]
    step = "jobs:\n  claude:\n    steps:\n      - uses: acme/handbell@v1\n        with:\n"
    (tutorial / "w.yml").write_text(step + indent(example, " " * 10))
    (tutorial / ".handbell/ticket.sh").write_text('echo "$1 with $TRACKER_TOKEN"')
    return ["--workflow", "w.yml"]


def test_the_tutorial_works_as_written(tutorial, monkeypatch):
    test, listing, call, printed = re.search(r"```console\n(.*?)```", PAGE, re.DOTALL)[1].splitlines()
    monkeypatch.setenv("PYTHONPATH", str(Path(tools.__file__).parents[2]))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    assert b"1 passed" in subprocess.check_output([sys.executable, "-m", *shlex.split(test)[1:]])
    listed = handbell_tools(*shlex.split(listing)[3:]).stdout
    assert "mcp__custom__line_counter" in listed and "Leave out lines that are empty" in listed
    assert handbell_tools(*shlex.split(call)[3:]).stdout.strip() == printed


def test_a_workflows_tools_are_listed_and_called(workflow, monkeypatch):
    monkeypatch.setenv("TRACKER_TOKEN", "made-up")
    assert [tool["name"] for tool in json.loads(handbell_tools(*workflow, "--json").stdout)] == ["ticket"]
    assert handbell_tools(*workflow, "ticket", '{"key": "AB-1"}').stdout == "AB-1 with made-up\n"


def test_a_failed_call_exits_with_one(workflow, monkeypatch):
    monkeypatch.delenv("TRACKER_TOKEN", raising=False)
    result = handbell_tools(*workflow, "ticket", "key=12")
    assert result.exit_code == 1
    assert "'12' does not match" in result.stderr and "unset here: ${{ secrets.TRACKER" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["tickets"], "found: `ticket`"), (["ticket", "AB-1"], "NAME=VALUE"), (["ticket", "{key"], "not valid JSON")],
)
def test_a_mistake_is_a_problem(workflow, arguments, expected):
    (Path.cwd() / ".handbell/tools/lines.py").unlink()
    Path("w.yml").write_text(Path("w.yml").read_text().partition("- identifier: line_counter")[0])
    assert expected in str(handbell_tools(*workflow, *arguments).exception)
