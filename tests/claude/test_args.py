import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handbell.claude.args import ClaudeArgs, parse_claude_args, split_words
from handbell.domain.errors import Problem


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a 'b c' \"d e\" f\\ g", ["a", "b c", "d e", "f g"]),
        ("a # it's a comment\n  # another\nb", ["a", "b"]),
        ("issue#4 '#5' b", ["issue#4", "#5", "b"]),
        ('"one\n# two"', ["one\n# two"]),
        ('"$schema $HOME" *.py a|b;c', ["$schema $HOME", "*.py", "a|b;c"]),
        ('"say \\"hi\\" \\n"', ['say "hi" \\n']),
        ("a \\\nb\\  \nc \\", ["a", "b", "c"]),
        ("\ufeffa\r\n'b\r\nc'\r\n", ["a", "b\nc"]),
        ("Bash(git log --oneline:*),Read x", ["Bash(git log --oneline:*),Read", "x"]),
        ("a '' b", ["a", "", "b"]),
    ],
)
def test_words(text, words):
    assert split_words(text) == words


@given(st.lists(st.text().filter(lambda word: "\r\n" not in word)))
def test_whatever_a_shell_would_quote_comes_back(words):
    assert split_words(shlex.join(words)) == words


PIECES = ["--allowedTools", "--tools", "--max-turns", "--json-schema", "-p", "--x", *"\"'\\#()=,{}3a \n"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join))
def test_any_text_gives_a_problem_or_words_that_cannot_be_taken_for_a_prompt(text):
    try:
        args = parse_claude_args(text)
    except Problem as problem:
        assert "claude_args" in problem.cause and problem.remedy
    else:
        assert all(word.startswith("-") for word in args.rest)


@pytest.mark.parametrize(
    "text",
    [
        '--allowedTools "Read,Bash(gh pr view:*)"',
        '--allowed-tools="Read Bash(gh pr view:*)"',
        "--allowedtools Read,Bash(gh pr view:*)",
        '--allowedTools Read,"Bash(gh pr view:*)"',
        "--allowedTools 'Read' 'Bash(gh pr view:*)'",
        '--allowedTools "\n  Read,\n  Bash(gh pr view:*),\n"',
        "--allowedTools Read\n\n# the pull request\n--allowed-tools 'Bash(gh pr view:*)' --allowedTools Read",
        """--allowedTools '["Read", "Bash(gh pr view:*)"]'""",
    ],
)
def test_every_way_to_write_a_tool_list_means_the_same(text):
    assert parse_claude_args(text) == ClaudeArgs(allowed=("Read", "Bash(gh pr view:*)"))


def test_the_last_value_wins_and_lists_add_up():
    args = parse_claude_args(
        "--model a --model='b[1m]' --max-turns 3 --max-turns=9 --mcp-config x.json y.json --mcp-config z.json "
        "--settings s.json --settings '{}' --append-system-prompt one --append-system-prompt '- two' "
        '--json-schema=\'{"$schema": "s"}\' --setting-sources User,project --strict-mcp-config'
    )
    assert args == ClaudeArgs(
        model="b[1m]",
        max_turns=9,
        mcp_configs=("x.json", "y.json", "z.json"),
        settings=("s.json", "{}"),
        prompts={"--append-system-prompt": "one\n\n- two"},
        json_schema={"$schema": "s"},
        setting_sources=("user", "project"),
        strict_mcp=True,
    )


def test_an_empty_expression_leaves_a_flag_without_effect():
    text = "--model \n--max-turns\n--allowedTools \"\" --mcp-config '' --resume --effort= --tools --json-schema ''"
    assert parse_claude_args(text) == ClaudeArgs()


def test_an_empty_list_of_tools_or_sources_means_none():
    assert parse_claude_args("--tools '' --setting-sources=") == ClaudeArgs(tools=(), setting_sources=())


def test_other_flags_reach_claude_code_with_their_repeats():
    args = parse_claude_args("--add-dir a 'b c' -r abc --plugin-dir p --plugin-dir q --verbose -d --effort high")
    assert " ".join(args.rest) == (
        "--add-dir=a --add-dir=b c --resume=abc --plugin-dir=p --plugin-dir=q --verbose --debug --effort=high"
    )
    assert not args.warnings


def test_an_unknown_flag_is_passed_on_with_the_nearest_name():
    args = parse_claude_args("--max-turn 5")
    assert args.rest == ("--max-turn=5",)
    assert "Did you mean `--max-turns`?" in args.warnings[0]


def test_flags_that_would_take_the_session_away_are_dropped():
    args = parse_claude_args("-p 'do it' --output-format json --input-format=text --model m")
    assert (args.rest, args.model, len(args.warnings)) == ((), "m", 3)


@pytest.mark.parametrize("text", ["model: opus", "--verbose model: opus", "--system-prompt x model: opus"])
def test_stray_words_are_named(text):
    [warning] = parse_claude_args(text).warnings
    assert "`model: opus`" in warning


def test_a_command_substitution_gets_the_flag_that_reads_a_file():
    [warning] = parse_claude_args('--append-system-prompt "$(cat rules.md)"').warnings
    assert "--append-system-prompt-file" in warning


def test_prompt_files_are_read_on_request():
    args = parse_claude_args("--system-prompt-file a --append-system-prompt first --append-system-prompt-file b")
    read = {"a": "whole\n", "b": "second\n"}.__getitem__
    prompts = {"--system-prompt": "whole", "--append-system-prompt": "first\n\nsecond"}
    assert args.with_prompt_files(read) == ClaudeArgs(prompts=prompts)


def test_skipping_permissions_is_a_permission_mode():
    assert parse_claude_args("--dangerously-skip-permissions") == ClaudeArgs(permission_mode="bypassPermissions")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('--model m\n--allowedTools "Read', "line 2"),
        ("--disallowedTools 'Bash(rm:*,Edit'", "unbalanced bracket"),
        ("--max-turns ten", "'ten'"),
        ("--max-turns -1", "'-1'"),
        ("--json-schema {type: object}", "not valid JSON"),
        ("--permission-mode yolo", "'yolo'"),
        ("--setting-sources global", "'global'"),
    ],
)
def test_bad_arguments_are_refused(text, cause):
    with pytest.raises(Problem, match=cause):
        parse_claude_args(text)
