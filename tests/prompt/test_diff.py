from pathlib import Path

from handbell.claude.args import parse_claude_args
from handbell.policy.tool_request import ToolRequest
from handbell.policy.tools import plan_tools
from handbell.prompt.diff import CHARACTER_LIMIT, shown_diff
from handbell.trusted.revision import Trusted

TRUSTED = Trusted(Path("/work"), Path("/work"))


def shown(diff, claude_args=""):
    return shown_diff(diff, TRUSTED, plan_tools(ToolRequest(args=parse_claude_args(claude_args))))


def test_instructions_and_files_that_may_not_be_read_are_left_out():
    diff = dict.fromkeys(("app.py", "docs/CLAUDE.md", ".env", "secrets/key", "vault/key"), "+x\n")
    assert list(shown(diff, "--disallowedTools 'Read(.env),Read(./secrets/**),Read(//work/vault)'")) == ["app.py"]
    assert shown(diff, "--disallowedTools Read") == {}


def test_invisible_characters_are_removed_and_pointed_out():
    assert shown({"a.py": "+a\r\n+b\u202e\U000e0041\n"}) == {"a.py": "+a\n+b [invisible characters left out]"}


def test_a_diff_with_too_many_characters_is_not_shown():
    assert shown({"a.py": "+a", "b.js": "+" + "x" * CHARACTER_LIMIT}) == {}
