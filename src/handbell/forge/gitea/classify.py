"""Classifies requests to Gitea's API. One that is not known passes only if its path speaks of no ref or credential."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import parse_qs

from handbell.domain.write import File, Move, MoveKind, Write, kind_of
from handbell.policy.requests import (
    CREDENTIALS,
    IN_THE_ADDRESS,
    PULL_NUMBER,
    UNCLASSIFIED,
    WRITE_METHODS,
    file_of,
    forward_unless,
    may_move_a_ref,
    unnamed_content,
    words,
)
from handbell.policy.writes import HEADS

Fields = Mapping[str, Any]

_REPOSITORY = re.compile(r"repos/([\w.-]+/[\w.-]+)(?:/(.+))?", re.ASCII)
_READS = re.compile(r"markdown(/raw)?|markup|repos/[^/]+/[^/]+/file-contents")
_UPLOADS = re.compile(r"repos/[\w.-]+/[\w.-]+/(releases|issues|issues/comments)/[0-9]+/assets")
# Even a GET of these gives away a token, or a webhook's.
_SECRETS = re.compile(
    r"admin(/.*)?|(repos/[^/]+/[^/]+|orgs/[^/]+|users/[^/]+|user)"
    r"/(actions/runners/registration-token|hooks|tokens|applications)(/.*)?",
    re.IGNORECASE,
)
_KEYS = re.compile(r"(repos/[^/]+/[^/]+|orgs/[^/]+|user)/(actions/runners|keys|gpg_key\w*)(/.*)?", re.IGNORECASE)
_MOVES_NO_REF = re.compile(
    r"(issues|labels|milestones|statuses|actions|topics|subscription|notifications|collaborators|teams|avatar|wiki"
    r"|forks|generate|branch_protections|tag_protections)(/.+)?"
    r"|pulls(/\d+(/(reviews|requested_reviewers)(/.+)?)?)?|releases/\d+/assets(/\d+)?"
)
_MOVES_NO_REF_ELSEWHERE = re.compile(
    r"(notifications|teams|packages)(/.+)?|orgs|user/(repos|actions|starred|following)(/.+)?"
    r"|orgs?/[^/]+/(repos|teams|labels|actions|members|public_members)(/.+)?"
)
# A patch may touch any file, and a mirror or a transfer moves every ref.
_MOVES_REFS = re.compile(r"(diffpatch|mirror-sync|push_mirrors|transfer|releases|pulls|branches|contents)\b.*|")
_QUERIES = re.compile(r"name|style|all|status-types|to-status|last_read_at|note")  # and so never `sudo`


def is_read(method: str, path: str) -> bool:
    if _SECRETS.fullmatch("/".join(filter(None, path.split("/")))):  # Gitea ignores empty segments
        return False
    return method in ("GET", "HEAD") or (method == "POST" and bool(_READS.fullmatch(path)))


def is_upload(method: str, path: str) -> bool:
    return method == "POST" and bool(_UPLOADS.fullmatch(path))


def classify(method: str, path: str, query: str, body: Any) -> Write:
    what, fields, asked = f"{method} /{path}", _lower_case_keys(body), parse_qs(query, keep_blank_values=True)
    if _SECRETS.fullmatch(path) or _KEYS.fullmatch(path):
        return Write(what, objection=CREDENTIALS)
    if method not in WRITE_METHODS or re.search(r"^/|//|/$|%[0-9a-fA-F]{2}", path):
        return Write(what, objection=UNCLASSIFIED)
    if _is_ambiguous(body):
        return Write(what, objection="Name each field once, in ASCII: Gitea does not tell upper case from lower.")
    inside = _REPOSITORY.fullmatch(path)
    rest = (inside[2] or "") if inside else ""
    moves = _moves(method, inside[1], rest, fields, asked) if inside else _moves_elsewhere(path)
    if moves is None:
        return Write(what, objection=UNCLASSIFIED)
    kind = kind_of(f"{method} {re.sub(r'(?<=reviews)/[0-9]+$', '', rest)}", fields)
    if not all(map(_QUERIES.fullmatch, asked)) or (asked and moves and not rest.startswith("pulls/")):
        return Write(what, kind=kind, objection=IN_THE_ADDRESS)
    return Write(what, words(fields), kind, moves, (*_files(rest, fields), *unnamed_content(body)))


def _lower_case_keys(body: Any) -> Fields:
    return {name.lower(): value for name, value in body.items()} if isinstance(body, dict) else {}


def _is_ambiguous(value: Any) -> bool:
    if isinstance(value, dict):
        is_plain = all(map(str.isascii, value)) and len(_lower_case_keys(value)) == len(value)
        return not is_plain or any(map(_is_ambiguous, value.values()))
    return isinstance(value, list) and any(map(_is_ambiguous, value))


def _files(path: str, body: Fields) -> Iterable[File]:
    if path == "contents" and isinstance(listed := body.get("files"), list):
        changes = list(map(_lower_case_keys, listed))
    else:
        changes = [{**body, "path": path.removeprefix("contents/")}] if path.startswith("contents/") else []
    for change in changes:
        yield file_of(_clean(change.get("path")), change.get("content"))
        if change.get("from_path"):
            yield file_of(_clean(change["from_path"]), None)


def _clean(path: object) -> str:
    """Normalises a path as Gitea does before it writes the file."""
    return posixpath.normpath("/" + str(path or "").replace("\\", "/")).strip("/ ")


def _moves_elsewhere(path: str) -> tuple[Move, ...] | None:
    is_known = _MOVES_NO_REF_ELSEWHERE.fullmatch(path)
    may_move = re.fullmatch(r"repos.*|orgs/[^/]+(/rename)?", path, re.IGNORECASE) or may_move_a_ref(path.lower())
    return None if may_move and not is_known else ()


def _moves(method: str, repository: str, path: str, body: Fields, query: Fields) -> tuple[Move, ...] | None:
    """The refs that a write inside a repository changes, or None if that cannot be told."""

    def named(*keys: str) -> str:
        return next((str(body[key]) for key in keys if body.get(key)), "")

    def branch(name: str) -> str:
        return HEADS + name if name else ""  # Gitea takes a name as it is, even one that begins with `refs/`

    match method, path.split("/"):
        case _, ["contents", *_] if named("new_branch") not in ("", named("branch")):
            # Later versions take `force_push`, and then overwrite a branch that exists.
            kind: MoveKind = "force" if body.get("force_push") else "create"
            return (Move(kind, repository, branch(named("new_branch")), new=named("branch")),)
        case (_, ["contents", *_]) | ("POST", ["merge-upstream"]):
            return (Move(forward_unless(body.get("force_push")), repository, branch(named("branch"))),)
        case "POST", ["branches"] if named("new_branch_name"):
            start = named("old_ref_name", "old_branch_name")
            return (Move("create", repository, branch(named("new_branch_name")), new=start),)
        case "DELETE", ["branches", first, *more]:
            return (Move("delete", repository, branch("/".join((first, *more)))),)
        case "PATCH", ["branches", first, *more] if named("name"):
            old = "/".join((first, *more))
            return Move("delete", repository, branch(old)), Move("create", repository, branch(named("name")), new=old)
        case "DELETE", ["tags", first, *more]:
            return (Move("delete", repository, "/".join(("refs/tags", first, *more))),)
        case "DELETE", ["releases", *_]:  # its tag stays
            return ()
        case ("POST", ["tags" | "releases"]) | ("PATCH", ["releases", _]):
            tag = f"refs/tags/{named('tag_name') or 'unnamed'}"
            return (Move("create", repository, tag, new=named("target", "target_commitish")),)
        case _, ["pulls", number, "update" | "merge" as action] if PULL_NUMBER.fullmatch(number):
            if action == "update":
                return (Move(forward_unless("rebase" in query.get("style", ())), repository, pull=int(number)),)
            return (Move("delete", repository, pull=int(number)),) if body.get("delete_branch_after_merge") else ()
        case "PATCH", [""] if not body.keys() & {"default_branch", "name"}:
            return ()
    may_move = _MOVES_REFS.fullmatch(path.lower()) or may_move_a_ref(path.lower())
    return None if may_move and not _MOVES_NO_REF.fullmatch(path) else ()
