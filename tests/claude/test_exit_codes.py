"""A line's exit code speaks only for some of its commands."""

import pytest

from handbell.claude.shell import split_commands


@pytest.mark.parametrize(
    "line",
    ["pytest", "cd a && pytest 2>&1", "ls; pytest;\n", "pytest &&\n echo ok", "(cd a && pytest)", "cat in | pytest"],
)
def test_success_of_the_line_means_that_the_test_passed(line):
    assert [command.decides for command in split_commands(line) if command.may_test] == [True]


@pytest.mark.parametrize(
    "line",
    [
        "pytest | tail",
        "pytest 2>&1 |& tail",
        "pytest || true",
        "true || pytest",
        "pytest; echo done",
        "pytest\nls",
        "pytest &",
        "! pytest",
        "if pytest; then ls; fi",
        "echo $(pytest)",
        "echo $(cd a && pytest)",
        "(pytest) | tail",
        "pytest && ls || ls",
    ],
)
def test_the_result_is_hidden(line):
    assert [command.decides for command in split_commands(line) if command.may_test] == [False]


def test_reading_and_bookkeeping_are_no_test():
    line = "git add -A && git commit -m x && gh pr view && cat a | grep b; mkdir c; sed -i s/a/b/ d; rm e"
    assert not any(command.may_test for command in split_commands(line))
