"""Refs, commits and their checks, trees, blobs, file contents, and LFS objects behind signed links."""

import base64

from starlette.responses import JSONResponse, PlainTextResponse, Response

from handbell.rehearsal.bare import git_variables
from handbell.rehearsal.call import ApiCall, Routes
from handbell.rehearsal.records import ApiError, Json

_STATUSES = {(False, False): "identical", (True, False): "ahead", (False, True): "behind", (True, True): "diverged"}

route = Routes()
# No CI runs on the local GitHub, so these lists are always empty.
route.table("checks", {"GET ~/commits/.+/check-runs": lambda call: call.page([], "check_runs")})
route.table("statuses", {"GET ~/commits/.+/status": lambda _: {"state": "pending", "total_count": 0, "statuses": []}})
route.table("actions", {"GET ~/actions/runs": lambda call: call.page([], "workflow_runs")})


def _find(call: ApiCall, revision: str, status: int = 404, message: str = "Not Found") -> str:
    if sha := call.repo.git.find(revision):
        return sha
    raise ApiError(status, message)


def _find_commit(call: ApiCall, revision: str) -> str:
    return _find(call, f"{revision}^{{commit}}")


def _set_ref(call: ApiCall, name: str, sha: str) -> Json:
    call.repo.git("update-ref", f"refs/{name}", _find(call, f"{sha}^{{commit}}", 422, "Object does not exist"))
    call.repo.follow_branches()
    return get_ref(call, name)


def _changed_tree(call: ApiCall, base: str | None, entries: list[str]) -> str:
    with call.repo.git.index(base) as env:
        call.repo.git("update-index", "-z", "--index-info", stdin="\0".join([*entries, ""]).encode(), env=env)
        return call.repo.git("write-tree", env=env)


def _commit_tree(call: ApiCall, tree: str, parents: list[str]) -> str:
    """The message and the author are the request's."""
    author = call.json.get("author", {"name": call.login, "email": f"{call.login}@example.com"})
    options = [word for parent in parents for word in ("-p", parent)]
    identity = git_variables(author["name"], author["email"])
    return call.repo.git("commit-tree", tree, *options, stdin=call.json["message"].encode(), env=identity)


@route("GET ~/git/refs?/(.+)", "contents")
def get_ref(call: ApiCall, name: str) -> Json:
    return {"ref": f"refs/{name}", "object": {"type": "commit", "sha": _find(call, f"refs/{name}")}}


@route("GET ~/git/matching-refs/(.+)", "contents")
def list_refs(call: ApiCall, start: str) -> list[Json]:
    return [get_ref(call, start + rest) for rest in call.repo.git.refs(f"refs/{start}")]


@route("POST ~/git/refs", "contents")
def create_ref(call: ApiCall) -> Json:
    if call.repo.git.find(call.json["ref"]):
        raise ApiError(422, "Reference already exists")
    return _set_ref(call, call.json["ref"].removeprefix("refs/"), call.json["sha"])


@route("PATCH ~/git/refs/(.+)", "contents")
def move_ref(call: ApiCall, name: str) -> Json:
    old = _find(call, f"refs/{name}", 422, "Reference does not exist")
    if not call.json.get("force") and call.repo.git("rev-list", "-1", f"{call.json['sha']}..{old}"):
        raise ApiError(422, "Update is not a fast forward")
    return _set_ref(call, name, call.json["sha"])


@route("DELETE ~/git/refs/(.+)", "contents")
def delete_ref(call: ApiCall, name: str) -> None:
    call.repo.git("update-ref", "-d", f"refs/{name}", _find(call, f"refs/{name}", 422, "Reference does not exist"))


@route("GET ~/branches", "contents")
def list_branches(call: ApiCall) -> list[Json]:
    return [get_branch(call, name) for name in call.repo.git.refs()]


@route("GET ~/branches/(.+)", "contents")
def get_branch(call: ApiCall, name: str) -> Json:
    return {"name": name, "commit": {"sha": _find(call, f"refs/heads/{name}", 404, "Branch not found")}}


@route("POST ~/git/blobs", "contents")
def create_blob(call: ApiCall) -> Json:
    given = call.json
    content = base64.b64decode(given["content"]) if given.get("encoding") == "base64" else given["content"].encode()
    return {"sha": call.repo.git("hash-object", "-w", "--stdin", stdin=content)}


@route("POST ~/git/trees", "contents")
def create_tree(call: ApiCall) -> Json:
    git, base = call.repo.git, call.json.get("base_tree")
    lines = []
    for entry in call.json["tree"]:
        if "content" in entry:
            entry["sha"] = git("hash-object", "-w", "--stdin", stdin=entry["content"].encode())
        if entry["sha"] is None:
            entry |= {"mode": "0", "sha": _find(call, f"{base}:{entry['path']}", 422, "GitRPC::BadObjectState")}
        lines.append(f"{entry['mode']} {entry['sha']}\t{entry['path']}")
    return {"sha": _changed_tree(call, base, lines)}


@route("POST ~/git/commits", "contents")
def create_commit(call: ApiCall) -> Json:
    sha = _commit_tree(call, call.json["tree"], call.json.get("parents", []))
    is_signed = call.caller.user.is_bot and not call.json.keys() & {"author", "committer", "signature"}
    return get_git_commit(call, sha) | {"verification": {"verified": is_signed}}


@route(r"GET ~/git/commits/(\w+)", "contents")
def get_git_commit(call: ApiCall, sha: str) -> Json:
    return call.repo.git.describe(_find_commit(call, sha))


@route("GET ~/commits/([^/]+)", "contents")
def get_commit(call: ApiCall, revision: str) -> Json:
    commit = get_git_commit(call, revision)
    return {"sha": commit["sha"], "commit": commit, "parents": commit["parents"]}


@route(r"GET ~/compare/(.+)\.\.\.(.+)", "contents")
def compare(call: ApiCall, base: str, head: str) -> Json | Response:
    git, base, head = call.repo.git, _find_commit(call, base), _find_commit(call, head)
    if call.accepts("diff"):
        return PlainTextResponse(git.diff(base, head))
    behind, ahead = map(int, git("rev-list", "--left-right", "--count", f"{base}...{head}").split())
    return {
        "status": _STATUSES[bool(ahead), bool(behind)],
        "ahead_by": ahead,
        "behind_by": behind,
        "total_commits": ahead,
        "merge_base_commit": {"sha": git("merge-base", base, head)},
        "commits": git.commits(base, head),
        "files": git.changed_files(base, head),
    }


@route("GET ~/contents/(.+)", "contents")
def get_file(call: ApiCall, path: str) -> Json | Response:
    sha = _find(call, f"{call.query.get('ref', 'HEAD')}:{path}")
    content = call.repo.git.raw("cat-file", "blob", sha)
    encoded = {"encoding": "base64", "content": base64.b64encode(content).decode()}
    return Response(content) if call.accepts("raw") else {"type": "file", "path": path, "sha": sha} | encoded


@route("PUT ~/contents/(.+)", "contents")
def put_file(call: ApiCall, path: str) -> Json:
    git, given = call.repo.git, call.json
    branch = f"heads/{given.get('branch') or call.repo.default_branch}"
    parent = _find(call, f"refs/{branch}", 404, "Branch not found")
    blob = git("hash-object", "-w", "--stdin", stdin=base64.b64decode(given["content"]))
    sha = _commit_tree(call, _changed_tree(call, parent, [f"100644 {blob}\t{path}"]), [parent])
    _set_ref(call, branch, sha)
    return {"content": {"path": path}, "commit": get_git_commit(call, sha)}


def require_signature(call: ApiCall) -> None:
    if call.query.get("jwt") != call.repo.signature or call.token:
        raise ApiError(403, "A signed link takes its signature and no other credential.")


@route("POST /.+/info/lfs/objects/batch")
def locate_objects(call: ApiCall) -> Response:
    operation = call.json["operation"]
    call.caller.require("contents", write=operation == "upload")

    def locate(oid: str) -> Json:
        is_stored = oid in call.repo.lfs_objects
        if is_stored == (operation == "download"):
            return {"actions": {operation: {"href": f"{call.repo.url}/storage/lfs/{oid}?jwt={call.repo.signature}"}}}
        return {} if is_stored else {"error": {"code": 404, "message": "Object does not exist on the server"}}

    objects = [entry | {"authenticated": True} | locate(entry["oid"]) for entry in call.json["objects"]]
    return JSONResponse({"transfer": "basic", "objects": objects}, media_type="application/vnd.git-lfs+json")


@route(r"(?:GET|PUT) /storage/lfs/(\w+)", None)
def transfer_object(call: ApiCall, oid: str) -> Response:
    require_signature(call)
    if call.method == "GET":
        return Response(call.repo.lfs_objects[oid])
    call.repo.lfs_objects[oid] = call.body
    return Response()
