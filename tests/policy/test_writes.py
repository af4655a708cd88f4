import base64
import subprocess
from dataclasses import replace

import pytest

from handbell.domain.earlier_files import EarlierFiles
from handbell.domain.errors import Problem
from handbell.domain.policy import PushPolicy
from handbell.domain.write import File, Move, Write
from handbell.forge.github import classify_mcp, classify_rest
from handbell.policy.writes import State, judge, protected_by
from handbell.runner.inputs import parse_inputs
from handbell.secrets.matcher import Matcher

HOME, SECRET = "acme/widgets", "made-up-secret"
STATE = State(home=HOME, secrets_in=Matcher([SECRET]).found_in)
POLICY = PushPolicy(scope="working_branch", working_branch="work", default_branch="main")
COMMENT = Write("POST issues/1/comments", kind="comment")
PUSH = Write("git push", kind="push", moves=(Move("forward", HOME, "refs/heads/work"),))


def allowed(policy):
    writes = {author: replace(COMMENT, author=author) for author in ("agent", "tool", "handbell")} | {"push": PUSH}
    return [name for name, write in writes.items() if judge(write, policy, STATE).action == "allow"]


def test_who_may_write():
    assert allowed(POLICY) == ["agent", "tool", "handbell", "push"]
    assert allowed(PushPolicy()) == ["handbell"]
    assert allowed(replace(POLICY, commands_only_push=True)) == ["tool", "handbell", "push"]
    assert allowed(replace(POLICY, commands_only_read=True)) == ["tool", "handbell"]
    assert allowed(replace(POLICY, max_writes=0)) == ["handbell", "push"]


@pytest.mark.parametrize(("default", "action"), [("main", "allow"), ("work", "refuse"), ("", "refuse")])
def test_a_lease_never_covers_what_may_be_the_default_branch(default, action):
    forced = replace(PUSH, moves=(Move("force", HOME, "refs/heads/work", old="a"),))
    assert judge(forced, replace(POLICY, lease="a", default_branch=default), STATE).action == action


def test_a_refusal_is_one_short_line_and_a_credential_outranks_a_protected_path():
    files = (
        File("a\n`.pem"),
        File("key.pem", SECRET.encode()),
        File("key.pem"),
        *(File(f"{n}.pem") for n in range(99)),
    )
    decision = judge(replace(PUSH, files=files), replace(POLICY, protected_paths="*.pem"), STATE)
    assert (len(decision.paths), "credentials" in decision.paths["key.pem"]) == (101, True)
    assert ("\n" in decision.reason, "96 more files" in decision.reason) == (False, True)


@pytest.mark.parametrize(
    "text", ["deploy/\n*.pem\n!public.pem", "\ufeff# Keys, docs\r\n\r\n  ./Deploy/** , *.pem \r\n!public.pem\r\n"]
)
def test_protected_paths_are_read_as_in_gitignore(text):
    is_protected = protected_by(parse_inputs({"protected_paths": text}).protected_paths)
    paths = ["deploy/a/b", "/deploy//x", "DEPLOY/x", "x/../deploy/y", "a/b.pem", "public.pem", "docs/a", "deployed", ""]
    assert [path for path in paths if is_protected(path)] == paths[:5]


def test_bad_input_is_named():
    with pytest.raises(Problem, match="protected_paths"):
        protected_by("deploy\\")
    for text in ("-1", "2.5", "many"):
        with pytest.raises(Problem, match="max_writes"):
            parse_inputs({"max_writes": text})
    assert parse_inputs({"max_writes": " 0 "}).max_writes == 0


def api_writes(content):
    """The same file through the Contents API, a tree, and the GitHub MCP server."""
    encoded, entry = base64.encodebytes(content.encode()).decode(), {"path": "copy.txt", "content": content}
    return [
        classify_rest.classify("PUT", f"repos/{HOME}/contents/copy.txt", "", {"branch": "work", "content": encoded}),
        classify_rest.classify("POST", f"repos/{HOME}/git/trees", "", {"tree": [entry]}),
        classify_mcp.classify("push_files", {"owner": "acme", "repo": "widgets", "branch": "work", "files": [entry]}),
    ]


@pytest.mark.parametrize("content", ["theirkey", "their-key", "their-k\u00e9y", "their-key\r\n"])
def test_an_earlier_steps_file_is_refused_through_the_api_until_it_is_changed(content):
    blob = subprocess.check_output(["git", "hash-object", "--stdin"], input=content.encode()).decode().strip()
    policy = replace(POLICY, earlier=EarlierFiles(frozenset({"key"}), {"key": blob}, frozenset({blob})))
    assert [list(judge(write, policy, STATE).paths) for write in api_writes(content)] == [["copy.txt"]] * 3
    assert [judge(write, policy, STATE).action for write in api_writes(f"{content}!")] == ["allow"] * 3
