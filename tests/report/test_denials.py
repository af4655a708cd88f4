import pytest
from hypothesis import given
from hypothesis import strategies as st
from transcripts import Transcript

from handbell.report.analysis import Reason, analyse, denied_commands


def denial(tool, *output, **arguments):
    return analyse(Transcript().deny(tool, *output, **arguments).end().messages).denials[0]


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("npm test -- --grep private", "Bash(npm test:*)"),
        ("npm run lint:fix private", "Bash(npm run lint:fix:*)"),
        ("timeout 60 python3 -m pytest private", "Bash(python3 -m pytest:*)"),
        ("curl -H 'a: b; c' https://private # a && b", "Bash(curl:*)"),
        ("cd web && npm ci; npm test 2>&1 | tail -5\nnpm ci", "Bash(npm ci:*),Bash(npm test:*)"),
        ("TOKEN=private ./deploy.sh", "Bash(TOKEN=* ./deploy.sh*)"),
        ("pytest \\\n  private > out.txt", "Bash(pytest:*),Edit(./**)"),
        ("cat > notes.md <<'END'\nprivate words\nEND\ngit add .", "Bash(git add:*),Edit(./**)"),
        ('gh pr comment 3 -b "$(cat <<\'E\'\nsay "a; private"\nE\n)"', "Bash(gh pr comment:*)"),
        ("tar $(date) private", "Bash(tar:*),Bash(date:*)"),
        ("'unclosed private", "Bash"),
    ],
)
def test_a_command_gets_the_narrowest_rule_without_its_arguments(command, rule):
    assert denial("Bash", command=command).rule == rule


@pytest.mark.parametrize(
    ("tool", "arguments", "output", "rule", "reason"),
    [
        ("Write", {"file_path": "/work/a"}, "", "Edit(./**)", Reason.NO_RULE),
        ("Write", {"file_path": "/work/.git/a"}, "which is a sensitive file.", "", Reason.PROTECTED),
        ("Write", {"file_path": "/opt/a"}, "", "Edit(//opt/a)", Reason.OUTSIDE),
        ("Read", {"file_path": "/opt/a"}, "", "Read(//opt/a)", Reason.OUTSIDE),
        ("Bash", {"command": "ls /opt"}, "ls in '/opt' was blocked.", "Read(//opt)", Reason.OUTSIDE),
        ("Bash", {"command": "a; tox"}, "The following part requires approval: tox", "Bash(tox:*)", Reason.NO_RULE),
        ("Bash", {"command": "a $(b)"}, "can't be checked before it runs", "Bash", Reason.UNCHECKABLE),
        ("Bash", {"command": "rm a"}, "with command rm a has been denied.", "Bash(rm:*)", Reason.DISALLOWED),
        ("WebFetch", {"url": "https://u:p@example.com/a"}, "", "WebFetch(domain:example.com)", Reason.NO_RULE),
        ("Skill", {"skill": "kit:lint"}, "", "Skill(kit:lint)", Reason.NO_RULE),
        ("mcp__docs__get", {"path": "/a"}, "", "mcp__docs__get", Reason.NO_RULE),
    ],
)
def test_the_rule_fits_the_reason(tool, arguments, output, rule, reason):
    found = denial(tool, output, **arguments)
    assert (found.tool, found.rule, found.reason) == (tool, rule, reason)


def test_a_refused_sudo_and_a_missing_tool_are_denials_but_an_invented_tool_is_not():
    run = Transcript().call("Bash", 'sudo: The "no new privileges" flag is set, which prevents', command="./setup.sh")
    for tool in ("Write", "Teleport"):
        run.call(tool, f"<tool_use_error>Error: No such tool available: {tool}", failed=True)
    assert [found.rule for found in analyse(run.messages).denials] == ["Bash(sudo:*)", "Write"]


@pytest.mark.parametrize(
    ("tool", "command", "publishes"),
    [
        ("Bash", "cd a && gh pr comment 3 --body hi", True),
        ("Bash", "gh api repos/a/b/issues/1/comments -f body=hi", True),
        ("Bash", "gh api repos/a/b/issues/1/comments", False),
        ("Bash", "gh pr view --comments; echo gh pr comment", False),
        ("mcp__github_inline_comment__create_inline_comment", "", True),
        ("mcp__github__create_issue", "", True),
        ("mcp__github__get_issue_comments", "", False),
        ("mcp__github_inline_comment__resolve_thread", "", False),
    ],
)
def test_a_call_that_would_have_posted_words_is_marked(tool, command, publishes):
    assert denial(tool, command=command).publishes is publishes


@given(st.lists(st.sampled_from([*"a ;|&<>()$`'\"\\\n#=,", "<<E", "E", "$(cat <<E", "git"])).map("".join))
def test_any_command_line_gives_well_formed_rules(command):
    for rule in denial("Bash", command=command).rule.split(","):
        assert rule == "Bash" or (rule.count("(") == rule.count(")") == 1 and rule.isprintable())


def test_no_rule_is_advised_for_a_command_that_the_forge_cannot_serve():
    run = Transcript().deny("Bash", command="gh pr comment 3 -b Good").deny("Bash", command="gh api user").end()
    unserved, served = analyse(run.messages, {"graphql"}).denials
    assert (unserved.rule, unserved.reason, served.rule) == ("", Reason.UNSUPPORTED, "Bash(gh api:*)")


def test_with_the_sandboxs_shell_only_a_rule_for_sudo_is_advised():
    run = Transcript().deny("Bash", "This command requires approval", command="mv .git moved")
    run.call("Bash", 'sudo: The "no new privileges" flag is set', command="make && sudo make install")
    denied = denied_commands(analyse(run.end().messages).denials, has_shell=True)
    assert (denied.allowable, denied.rules, denied.forbidden) == (["sudo"], ["Bash(sudo:*)"], {Reason.ASKS: ["mv"]})
