import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handbell.forge.diff import Diff

NUMBERED = "".join(f"line {number}\n" for number in range(1, 41))
# Lines that a careless reader takes for a header, a marker or a line end.
AWKWARD = [
    "",
    " ",
    "-- a/x",
    "++ b/x",
    "@@ -1 +1 @@",
    "diff --git a/x b/x",
    "\\ No newline",
    "a\rb",
    "\r",
    "\f",
    "\u2028",
]


@pytest.fixture(scope="module")
def git_diff(tmp_path_factory):
    """Real git's diff between two sets of files. Content is text, or a mode and text."""
    root = tmp_path_factory.mktemp("diffs")

    def git(*args, stdin=b""):
        env = {"PATH": os.environ["PATH"]}
        return subprocess.run(["git", *args], cwd=root, env=env, input=stdin, capture_output=True, check=True).stdout

    def commit(ref, files):
        stream = f"reset {ref}\ncommit {ref}\ncommitter a <a@example.com> 0 +0000\ndata 0\n".encode()
        for path, content in files.items():
            mode, text = content if isinstance(content, tuple) else ("100644", content)
            quoted = "".join(f"\\{byte:03o}" for byte in path.encode())
            stream += f'M {mode} inline "{quoted}"\ndata {len(text.encode())}\n{text}\n'.encode()
        return stream

    def diff(before, after):
        git("fast-import", "--force", stdin=commit("refs/heads/old", before) + commit("refs/heads/new", after))
        return Diff(git("-c", "core.quotepath=off", "diff", "--find-renames", "old", "new", "--").decode())

    git("init", "--bare")
    return diff


def covers(diff, side, line):
    return any(line in span for span in diff.spans("f", side))


def test_each_hunk_has_its_lines_on_either_side(git_diff):
    diff = git_diff({"f": NUMBERED}, {"f": NUMBERED.replace("line 5\n", "five\n").replace("line 30\n", "")})
    assert diff.spans("f", "RIGHT") == [range(2, 9), range(27, 33)]
    assert diff.spans("f", "LEFT") == [range(2, 9), range(27, 34)]
    assert diff.spans("other", "RIGHT") == []


@pytest.mark.parametrize(
    "path", ["a b/c d.py", "x b/x", 'say "hi"', "tab\t機能", "new\nline", "back\\slash", "end ", "\x7f"]
)
def test_odd_paths_are_found_whether_added_changed_or_deleted(git_diff, path):
    assert git_diff({}, {path: "one"}).spans(path, "RIGHT") == [range(1, 2)]
    assert git_diff({path: "one"}, {path: "two"}).old_lines(path) == {1: "one"}
    deleted = git_diff({path: "one\n"}, {})
    assert (deleted.spans(path, "LEFT"), deleted.spans(path, "RIGHT")) == ([range(1, 2)], [])


def test_a_renamed_file_goes_by_its_new_name_and_shows_only_what_changed(git_diff):
    diff = git_diff({"old.py": NUMBERED}, {"new.py": NUMBERED + "more\n"})
    assert diff.current_name("old.py") == diff.current_name("new.py") == "new.py"
    assert diff.spans("new.py", "RIGHT") == [range(38, 42)]


def test_files_without_changed_lines_have_no_anchor(git_diff):
    before = {"image": "\0a", "moved": NUMBERED, "script": "x\n", "z": "a\n"}
    diff = git_diff(before, {"image": "\0b", "there": NUMBERED, "script": ("100755", "x\n"), "empty": "", "z": "b\n"})
    assert [path for path in ("image", "there", "script", "empty", "z") if diff.spans(path, "RIGHT")] == ["z"]


def test_a_file_that_becomes_a_link_has_both_sides(git_diff):
    diff = git_diff({"f": "a\nb"}, {"f": ("120000", "target")})
    assert (diff.spans("f", "LEFT"), diff.spans("f", "RIGHT")) == ([range(1, 3)], [range(1, 2)])


@settings(max_examples=40)
@given(removed=st.sets(st.integers(1, 40), max_size=5), added=st.sets(st.integers(1, 40), max_size=5))
def test_exactly_the_lines_within_three_of_a_change_can_be_anchored(git_diff, removed, added):
    rows = []
    for number in range(1, 41):
        rows.append(("-" if number in removed else " ", f"line {number}\n"))
        rows += [("+", f"new {number}\n")] * (number in added)

    def is_shown(position):
        between = (rows[min(position, at) : max(position, at) + 1] for at, row in enumerate(rows) if row[0] != " ")
        return any(sum(sign == " " for sign, _ in stretch) <= 3 for stretch in between)

    diff = git_diff({"f": NUMBERED}, {"f": "".join(text for sign, text in rows if sign != "-")})
    for side, absent in (("LEFT", "+"), ("RIGHT", "-")):
        shown = [is_shown(position) for position, row in enumerate(rows) if row[0] != absent]
        assert [covers(diff, side, line) for line in range(1, len(shown) + 2)] == [*shown, False]


@settings(max_examples=40)
@given(before=st.lists(st.sampled_from(AWKWARD), max_size=20), after=st.lists(st.sampled_from(AWKWARD), max_size=20))
def test_no_content_confuses_the_line_numbers(git_diff, before, after):
    diff = git_diff({"f": "\n".join(before), "z": "a\n"}, {"f": "\n".join(after), "z": "b\n"})
    assert all(diff.old_lines("f")[line] == before[line - 1] for span in diff.spans("f", "LEFT") for line in span)
    new_lines = [line for line, text in enumerate(after[:-1], 1) if text not in before]
    assert all(covers(diff, "RIGHT", line) for line in new_lines)
    assert diff.spans("z", "RIGHT") == [range(1, 2)]
