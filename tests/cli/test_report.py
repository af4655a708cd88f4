import io
import json
import sys

import pytest
from rich.text import Text
from transcripts import converging, wandering

from handbell import __version__
from handbell.cli.app import main
from handbell.cli.console import out


@pytest.fixture
def handbell(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(out, "_width", 80)
    (tmp_path / "pull.json").write_text(json.dumps(converging(), indent=2), encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "dispatch.json").write_text(json.dumps(wandering()))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["handbell", *arguments])
        with pytest.raises(SystemExit) as exit_:
            main()
        return exit_.value.code, "".join(capsys.readouterr())

    return run


def test_one_run_is_shown_with_its_rules_and_no_arguments(handbell):
    code, text = handbell("report", "pull.json")
    assert code == 0 and "░░█x·" in text and "Bash(npm test:*)" in text and "$0.25" in text
    assert "private" not in text and "\x1b" not in text


def test_a_comparison_shows_the_cause_on_one_screen(handbell):
    code, text = handbell("report", "pull.json", "dispatch.json")
    words = " ".join(text.split())
    assert code == 0 and len(text.splitlines()) <= 30
    assert "6 offered, 4 used 26 offered, 5 used" in words and "Agent not offered 12" in words
    assert "Only dispatch.json was offered Agent, mcp__docs__search" in words and "60 turns without an edit" in words


def test_empty_transcripts_can_be_compared(handbell, tmp_path):
    (tmp_path / "empty.json").write_text("[]")
    code, text = handbell("report", "empty.json", "empty.json")
    assert code == 0 and text.count("unfinished") == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot be read"),
        (b"[{", "is not valid JSON"),
        (b"\xff\xfe[", "is not UTF-8"),
        (b"{}", "is JSON, but not"),
    ],
)
def test_a_wrong_file_is_named_with_a_remedy(handbell, tmp_path, content, cause):
    if content:
        (tmp_path / "[red].json").write_bytes(content)
    code, text = handbell("report", "[red].json")
    assert code == 2 and text.startswith(f"error: [red].json {cause}") and "\nhint: " in text


def test_a_stream_that_lacks_a_character_still_gets_the_report(handbell, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert handbell("report", "pull.json")[0] == 0
    assert b"???x" in sys.stdout.buffer.getvalue()


def test_version_and_help(handbell):
    assert handbell("--version") == (0, f"handbell {__version__}\n")
    code, text = handbell("-h")
    assert code == 0 and all(f"\n  {name} " in text for name in ("init", "check", "try", "report", "tools"))


def test_text_is_never_markup_or_an_escape(capsys):
    out.print("[bold]:bell:\x1b[2J", Text("\x9b1m\u202e"))
    assert capsys.readouterr().out == "[bold]:bell:[2J 1m\n"
