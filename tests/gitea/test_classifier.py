"""Holds the classifier against the description that Gitea gives of its own API."""

import re

import httpx2
import pytest

from handbell.forge.gitea.classify import classify, is_read

R = "repos/{owner}/{repo}"
# Each was read in Gitea's description. A write that is in none of these sets fails the audit.
MOVE_REFS = {
    *(f"{method} {R}/contents/{{filepath}}" for method in ("POST", "PUT", "DELETE")),
    *(f"POST {R}/{path}" for path in ("contents", "branches", "tags", "releases", "merge-upstream")),
    *(f"POST {R}/pulls/{{index}}/{action}" for action in ("update", "merge")),
    *(f"{method} {R}/branches/{{branch}}" for method in ("PATCH", "DELETE")),
    f"DELETE {R}/tags/{{tag}}",
    f"PATCH {R}/releases/{{id}}",
}
REFUSED = re.compile(
    r"\w+ (admin/.*|.*/(runners|hooks|tokens|applications|keys|gpg_key\w*|push_mirrors[\w-]*|transfer)(/.*)?)"
    r"|POST (repos/migrate|.*/(diffpatch|mirror-sync)|orgs/{org}/rename)|DELETE repos/{owner}/{repo}|\w+ orgs/{org}"
)
MOVE_NOTHING = re.compile(
    r"\w+ (repos/{\w+}/{\w+}/(issues|labels|milestones|statuses|actions|topics|subscription|notifications|avatar|wiki"
    r"|collaborators|teams|forks|generate|\w+_protections|pulls|releases)|orgs?|users?|teams|packages|notifications"
    r"|activitypub)(/.*)?|PATCH repos/{owner}/{repo}"
)
KNOWN_FIELDS = {
    # what the classifier reads
    *("branch", "new_branch", "files", "content", "from_path", "new_branch_name", "old_branch_name", "old_ref_name"),
    *("name", "tag_name", "target", "target_commitish", "delete_branch_after_merge"),
    # what moves no other ref and writes no other file
    *("author", "committer", "dates", "message", "signoff", "sha", "ff_only", "body", "draft", "prerelease", "Do"),
    *("tag_message", "MergeCommitID", "MergeMessageField", "MergeTitleField", "force_merge", "head_commit_id"),
    "merge_when_checks_succeed",
}


@pytest.fixture(scope="module")
def swagger(gitea):
    return httpx2.get(f"{gitea.url}/swagger.v1.json", trust_env=False).json()


def operations(swagger):
    for path, methods in swagger["paths"].items():
        for method, operation in methods.items():
            schemas = [
                each["schema"]["$ref"] for each in operation.get("parameters", ()) if "$ref" in each.get("schema", ())
            ]
            fields = [
                name for ref in schemas for name in swagger["definitions"][ref.split("/")[-1]].get("properties", ())
            ]
            yield method.upper(), path[1:], re.sub(r"{[\w-]+}", "1", path[1:]), fields


def test_every_write_of_giteas_is_accounted_for(swagger):
    wrong, seen = {}, set()
    for method, template, path, fields in operations(swagger):
        if is_read(method, path) or method == "GET":
            continue
        seen.add(name := f"{method} {template}")
        write = classify(method, path, "", dict.fromkeys(fields, "x") if name in MOVE_REFS else {})
        found = "refused" if write.objection else "moves" if write.moves else "passes"
        expected = "moves" if name in MOVE_REFS else "refused" if REFUSED.fullmatch(name) else "passes"
        if found != expected or (found == "passes" and not MOVE_NOTHING.fullmatch(name)):
            wrong[name] = found
        elif name in MOVE_REFS and (unknown := set(fields) - KNOWN_FIELDS):
            wrong[name] = unknown
    assert not wrong
    assert seen > MOVE_REFS


def test_no_read_gives_away_a_token(swagger):
    reads = [path for method, _, path, _ in operations(swagger) if method == "GET" and is_read(method, path)]
    assert [path for path in reads if re.search("token|hooks|oauth", path)] == ["user/gpg_key_token"]  # a text to sign
