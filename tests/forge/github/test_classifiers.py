import pytest

from handbell.domain.write import Move
from handbell.forge.github import classify_rest
from handbell.forge.github.classify_graphql import read_operation
from handbell.policy.requests import CREDENTIALS
from handbell.policy.writes import Refusal
from handbell.relay.call import plain_path

HOME, MAIN = "acme/widgets", "refs/heads/main"


def classify(line, body=None, query=""):
    method, path = line.split()
    return classify_rest.classify(method, plain_path(path.replace("~", f"repos/{HOME}")), query, body)


def writes(query, variables=None, **more):
    return list(read_operation({"query": query, "variables": variables, **more}, str).writes.values())


@pytest.mark.parametrize(
    ("line", "body", "move"),
    [
        ("POST ~/git/refs", {"ref": MAIN}, Move("create", HOME, MAIN)),
        ("PATCH ~/git/refs/heads/main", {"force": False}, Move("forward", HOME, MAIN)),
        ("PATCH ~/git/refs/heads%2Fm%61in", {"force": "no"}, Move("force", HOME, MAIN)),
        ("PATCH ~/git/refs/heads/main", {"force": 0}, Move("force", HOME, MAIN)),
        ("DELETE ~/git/refs/heads/main", None, Move("delete", HOME, MAIN)),
        ("PUT ~/contents/a/b", {}, Move("forward", HOME)),
        ("DELETE ~/contents/a", {"branch": MAIN}, Move("forward", HOME, MAIN)),
        ("POST ~/merges", {"base": "main"}, Move("forward", HOME, MAIN)),
        ("POST ~/merges", {"base": "main", "head": "x"}, Move("forward", HOME, MAIN, new="x")),
        ("PATCH ~/git/refs/heads/main", {"sha": "a1"}, Move("forward", HOME, MAIN, new="a1")),
        ("POST ~/merge-upstream", {"branch": "main"}, Move("forward", HOME, MAIN)),
        ("POST ~/deployments", {"ref": "main"}, Move("forward", HOME, MAIN)),
        ("POST ~/branches/main/rename", {"new_name": "old"}, Move("delete", HOME, MAIN)),
        ("PUT ~/pulls/7/update-branch", None, Move("forward", HOME, pull=7)),
        ("POST ~/releases", {"tag_name": "v1"}, Move("create", HOME, "refs/tags/v1")),
    ],
)
def test_rest_writes_that_move_a_ref(line, body, move):
    assert classify(line, body).moves[0] == move
    assert classify(line, body, "branch=main").objection


@pytest.mark.parametrize(
    "line",
    [
        "POST ~/issues/7/labels",
        "DELETE ~/issues/7/labels/100%25",
        "PUT ~/pulls/7/merge",
        "POST ~/actions/workflows/ci.yml/dispatches",
        "POST ~/git/commits",
        "POST repositories/1/issues/7/comments",
        "POST gists",
        "POST ~/something-new/1",
        "PUT ~/interaction-limits",
        "PUT ~/branches/main/protection",
        "POST orgs/git-tools/issue-fields",
        "PATCH user",
    ],
)
def test_rest_writes_that_move_none(line):
    write = classify(line)
    assert (write.objection, write.moves) == ("", ())


@pytest.mark.parametrize(
    "line",
    [
        "DELETE ~",
        "DELETE orgs/acme",
        "POST ~/transfer",
        "PUT ~/import",
        "POST ~/code-scanning/alerts/1/autofix/commits",
        "DELETE repositories/1/git/refs/heads/main",
        "DELETE ~/GIT/refs/heads/main",
        "DELETE ~/git/refs/main",
        "DELETE ~/git/refs/refs/heads/main",
        "DELETE ~//git/refs/heads/main",
        "DELETE ~/git/refs/heads/main/",
        "DELETE ~/git/refs/heads/m%2561in",
        "POST ~/merges.json",
        "PUT ~/pulls/07/update-branch",
        "PURGE ~/issues",
        "DELETE Repos/acme/widgets",
        "POST ~/Deployments",
        "PUT ~/ConTents/x",
        "POST ~/pulls/7/rebase",
        "POST orgs/acme/personal-access-tokens",
    ],
)
def test_rest_writes_that_cannot_be_told_are_refused(line):
    assert "cannot tell" in classify(line).objection


def test_the_default_branch_cannot_be_made_another():
    assert classify("PATCH ~", {"default_branch": "side"}).objection
    assert not classify("PATCH ~", {"description": "Widgets"}).objection


@pytest.mark.parametrize(
    "line",
    [
        "DELETE installation/token",
        "POST app/installations/1/access_tokens",
        "POST applications/1/token/scoped",
        "POST credentials/revoke",
        "POST ~/actions/runners/registration-token",
        "POST ~/actions/Runners/remove-token",
        "POST orgs/acme/actions/runners/generate-jitconfig",
        "POST repositories/1/actions/runners/registration-token",
        "POST ~/keys",
        "POST user/keys",
    ],
)
def test_no_credential_is_made_or_revoked(line):
    assert classify(line).objection == CREDENTIALS


@pytest.mark.parametrize(
    "path", ["a/../b", "a/%2e%2E/b", "a%2f..%2fb", "a/%252e%252e/b", "a/..;/b", "a\\..\\b", "a#b", "%00"]
)
def test_paths_that_servers_read_differently_are_refused(path):
    with pytest.raises(Refusal):
        plain_path(path)


@pytest.mark.parametrize(
    ("line", "body", "kind"),
    [
        ("POST ~/issues/7/comments", {"body": "Hi"}, "comment"),
        ("POST ~/pulls/7/comments/1/replies", {"body": "Hi"}, "comment"),
        ("PATCH ~/issues/comments/1", {"body": "Hi"}, "comment"),
        ("POST ~/issues/comments/1/reactions", {"content": "+1"}, ""),
        ("DELETE ~/issues/comments/1", None, ""),
        ("POST ~/pulls/7/reviews", {"event": "APPROVE"}, "review"),
        ("POST ~/pulls/7/reviews", {"body": "Pending"}, ""),
        ("POST ~/pulls", {"title": "Fix"}, "pull request"),
        ("PATCH ~/issues/7", {"labels": ["bug"]}, ""),
    ],
)
def test_what_counts_as_published(line, body, kind):
    write = classify(line, body)
    assert (write.kind, write.publishes) == (kind or "other", bool(kind))


@pytest.mark.parametrize(
    ("query", "variables"),
    [
        ('mutation { addComment: updateRef(input: {refId: "R", force: true}) { x } }', None),
        (
            'mutation { ...F } fragment F on Mutation { ... { ...F updateRef(input: {refId: "R", force: true}) } }',
            None,
        ),
        ("mutation($i: I) { updateRef(input: $i) { x } }", {"i": {"refId": "R", "force": True}}),
        ('mutation($f: Boolean = true) { updateRef(input: {refId: "R", force: $f}) { x } }', {}),
        ('mutation($f: Boolean = false) { updateRef(input: {refId: "\\u0052", force: $f}) { x } }', {"f": True}),
        ('# query\nmutation { __typename, updateRef(input: {refId: "R", force: true}) @skip(if: false) { x } }', None),
        ('mutation { updatePullRequestBranch(input: {pullRequestId: "R", updateMethod: REBASE}) { x } }', None),
    ],
)
def test_a_forced_move_is_found_however_it_is_written(query, variables):
    assert [write.moves for write in writes(query, variables)] == [(Move("force", node="R"),)]


def test_each_update_of_several_refs_is_judged():
    updates = '[{name: "a", afterOid: "00"}, {name: "b", afterOid: "1", beforeOid: "00"}, {name: "c", force: true}]'
    [write] = writes(f'mutation {{ updateRefs(input: {{repositoryId: "R", refUpdates: {updates}}}) {{ x }} }}')
    assert [(move.ref, move.kind) for move in write.moves] == [("a", "delete"), ("b", "create"), ("c", "force")]


def test_only_the_chosen_operation_is_sent():
    query = 'query A { viewer { login } } mutation B { deleteRef(input: {refId: "R"}) { x } }'
    assert "deleteRef" not in read_operation({"query": query, "operationName": "A"}, str).request["query"]
    assert writes(query, operationName="B")[0].moves == (Move("delete", node="R"),)


@pytest.mark.parametrize(
    "request_",
    [
        [{"query": "{ viewer { login } }"}],
        {"query": "query A { a } mutation B { b }"},
        {"query": "mutation {"},
        {"query": "mutation($i: I) { updateRef(input: $i) { x } }", "variables": '{"i": {}}'},
        {"query": "mutation { updateRef(input: {force: true, force: false}) { x } }"},
        {"query": "mutation { updateRef(input: {force: true}, input: {}) { x } }"},
        {"query": "mutation { a: addComment { x } a: deleteRef { x } }"},
        {"query": "mutation { ...F } fragment F on Mutation { deleteRef } fragment F on Mutation { addComment }"},
        {"query": "{ repository { ...F } } fragment F on Repository { name: tempCloneToken }"},
    ],
)
def test_graphql_that_could_be_read_in_two_ways_or_asks_for_a_token_is_refused(request_):
    with pytest.raises(Refusal):
        read_operation(request_, str)


@pytest.mark.parametrize(
    "field",
    [
        "rewindBranchOfIssue",
        "regenerateVerifiableDomainToken",
        "applySuggestion",
        "deleteRepository",
        'createCommitOnBranch(input: {branch: {id: "R", repositoryNameWithOwner: "a/b", branchName: "work"}})',
    ],
)
def test_unknown_mutations_are_refused(field):
    assert writes(f"mutation {{ {field} {{ x }} }}")[0].objection


@pytest.mark.parametrize(
    "name",
    [
        *("addLabelsToLabelable", "closeIssue", "mergePullRequest", "markPullRequestReadyForReview", "minimizeComment"),
        *("resolveReviewThread", "addProjectV2ItemById", "replaceActorsForAssignable", "createLinkedBranch"),
        *("followUser", "createBranchProtectionRule", "enablePullRequestAutoMerge", "somethingNew"),
    ],
)
def test_everyday_mutations_pass(name):
    [write] = writes(f"mutation {{ {name} {{ x }} }}")
    assert (write.objection, write.moves) == ("", ())
