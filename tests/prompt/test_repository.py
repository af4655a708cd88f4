from pathlib import Path

from handbell.claude.args import parse_claude_args
from handbell.policy.tool_request import ToolRequest
from handbell.policy.tools import plan_tools
from handbell.prompt.briefing import CHARACTER_LIMIT, LISTING_LIMIT, listing, shown_diff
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


def listed(paths, claude_args=""):
    return listing(paths, TRUSTED, plan_tools(ToolRequest(args=parse_claude_args(claude_args))))


def test_the_listing_goes_from_the_top_down_with_hidden_folders_last():
    paths = [".github/ci.yml", "a/b/deep.py", "odd\nname\u202e", "setup.py", "tests/test_a.py"]
    assert listed(paths) == ["./: odd name setup.py", "tests/: test_a.py", "a/b/: deep.py", ".github/: ci.yml"]


def test_the_listing_names_no_file_that_may_not_be_read():
    assert listed(["app.py", "secrets/key"], "--disallowedTools 'Read(./secrets/**)'") == ["./: app.py"]


def test_the_listing_of_a_large_repository_is_short_and_says_so():
    lines = listed([f"folder{folder}/{name}.py" for folder in range(500) for name in range(40)])
    assert lines[0].endswith("[15 more]") and lines[-1].startswith("Not all is listed of folder")
    assert sum(map(len, lines[:-1])) <= LISTING_LIMIT


def test_one_long_folder_leaves_room_for_the_others():
    lines = listed([*(f"docs/{'long-' * 12}{number}.md" for number in range(40)), "src/app/main.py"])
    assert lines[0].endswith("[36 more]") and lines[1:] == ["src/app/: main.py"]


def test_a_top_folder_is_named_even_if_none_of_its_files_fits():
    lines = listed([*(f"docs/{number}/{'x' * 100}" for number in range(40)), f"src/a/b/{'y' * 200}"])
    assert lines[-1] == "Not all is listed of docs/ src/"
