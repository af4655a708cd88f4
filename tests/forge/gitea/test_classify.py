import base64

import pytest

from handbell.forge.gitea.classify import classify, is_read, is_upload


def write(request, body=None):
    method, address = request.replace("~", "repos/acme/widgets").split()
    path, _, query = address.partition("?")
    return classify(method, path, query, body)


@pytest.mark.parametrize(
    ("request_", "body", "moves"),
    [
        ("PUT ~/contents/a", {}, ["forward "]),
        ("POST ~/contents/a", {"branch": "work"}, ["forward work"]),
        ("DELETE ~/contents/a", {"branch": "work", "new_branch": "other"}, ["create other"]),
        ("POST ~/contents", {"BRANCH": "work", "New_Branch": "other"}, ["create other"]),
        ("POST ~/contents", {"branch": "work", "new_branch": "work"}, ["forward work"]),
        ("POST ~/contents", {"branch": "work", "new_branch": "main", "force_push": True}, ["force main"]),
        ("POST ~/branches", {"new_branch_name": "a/b"}, ["create a/b"]),
        ("PATCH ~/branches/a/b", {"name": "c"}, ["delete a/b", "create c"]),
        ("DELETE ~/tags/v1", None, ["delete refs/tags/v1"]),
        ("POST ~/releases", {"tag_name": "v1"}, ["create refs/tags/v1"]),
        ("POST ~/pulls/7/update", None, ["forward 7"]),
        ("POST ~/pulls/7/update?style=rebase", None, ["force 7"]),
        ("POST ~/pulls/7/merge", {"Do": "merge", "Delete_Branch_After_Merge": True}, ["delete 7"]),
        ("POST ~/issues/7/labels", {"labels": [1]}, []),
        ("POST ~/something-new", {}, []),
    ],
)
def test_the_refs_that_a_write_moves(request_, body, moves):
    found = write(request_, body)
    assert not found.objection and [f"{move.kind} {move.pull or move.name}" for move in found.moves] == moves


@pytest.mark.parametrize(
    ("request_", "body"),
    [
        ("PUT ~/contents/a", {"branch": "work", "Branch": "main"}),
        ("POST ~/contents", {"files": [{"path": "a", "PATH": "b"}]}),
        ("POST ~/contents", {"file\N{LATIN SMALL LETTER LONG S}": []}),
        ("DELETE ~/contents/a?branch=main", None),
        ("POST ~/issues/7/comments?sudo=owner", {"body": "Hello"}),
        ("POST ~/pulls/+7/update", None),
        ("POST ~//branches", {"new_branch_name": "a"}),
        ("POST ~/diffpatch", {}),
        ("PATCH ~", {"Default_Branch": "mine"}),
        ("PATCH ~/hooks/git/pre-receive", {}),
    ],
)
def test_what_could_be_read_in_two_ways_or_reach_further_is_refused(request_, body):
    assert write(request_, body).objection


def test_every_file_of_a_commit_is_named_as_gitea_will_write_it():
    change = {"Path": "docs/../ci.yml", "from_path": "/old.yml", "CONTENT": base64.b64encode(b"secret").decode()}
    files = write("POST ~/contents", {"files": [change]}).files
    assert [file.path for file in files] == ["ci.yml", "old.yml"] and b"secret" in files[0].content


def test_reads_and_uploads():
    assert is_read("POST", "markup") and not is_read("GET", "repos/a/b//actions/runners/registration-token")
    assert is_upload("POST", "repos/a/b/issues/7/assets") and not is_upload("POST", "repos/a/b/contents/7/assets")
