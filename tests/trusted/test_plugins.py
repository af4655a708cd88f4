"""Against the real Claude Code, with a marketplace on disk."""

import json
import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from handbell.claude.project import Command, read_project
from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.runner.processes import Processes
from handbell.trusted.plugins import install_plugins

CLI = Path(find_spec("claude_agent_sdk").origin).parent / "_bundled/claude"
MARKETPLACE = {
    "name": "house",
    "owner": {"name": "acme"},
    "plugins": [{"name": "lint", "source": "./lint", "strict": False, "commands": ["./more/check.md"]}],
}


@pytest.fixture
def install(job, tmp_path):
    files = {".claude-plugin/marketplace.json": json.dumps(MARKETPLACE), "lint/more/check.md": "Check."}
    for name, text in files.items():
        (tmp_path / "market" / name).parent.mkdir(parents=True)
        (tmp_path / "market" / name).write_text(text)
    (tmp_path / "user").mkdir()
    environment = {
        "PATH": os.defpath,
        "HOME": str(tmp_path / "user"),
        "ANTHROPIC_API_KEY": "made-up",
        "ANTHROPIC_BASE_URL": "http://127.0.0.1:9",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    return lambda plugin: install_plugins(
        Inputs(plugin_marketplaces=("./market",), plugins=(plugin,)), CLI, Processes(environment), job, tmp_path
    )


async def test_a_plugin_is_installed_for_this_run_alone_with_what_its_marketplace_declares(install, job, tmp_path):
    [plugin] = await install("lint@house")
    assert plugin.path.is_relative_to(job.folder)
    assert read_project(job.workspace, plugins=[plugin]).commands == (Command("lint:check"),)
    assert not list((tmp_path / "user").iterdir())


async def test_a_failed_install_says_what_claude_code_said(install):
    with pytest.raises(Problem, match=r"`absent@house` in `plugins`.*not found"):
        await install("absent@house")
