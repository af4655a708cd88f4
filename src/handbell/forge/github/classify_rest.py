"""Classifies REST requests. One that is not known passes only if its path speaks of no ref or credential."""

import re
from collections.abc import Mapping
from typing import Any

from handbell.domain.write import File, Move, Write, kind_of
from handbell.policy.requests import (
    CREDENTIALS,
    IN_THE_ADDRESS,
    PULL_NUMBER,
    UNCLASSIFIED,
    WRITE_METHODS,
    branch_ref,
    file_of,
    forward_unless,
    may_move_a_ref,
    unnamed_content,
    words,
)

_REPOSITORY = re.compile(r"(?:repos/([\w.-]+/[\w.-]+)|repositories/\d+)(?:/(.+))?", re.ASCII)
_READS = re.compile(r"markdown(/raw)?|repos/[^/]+/[^/]+/releases/generate-notes")
_CREDENTIALS = re.compile(
    r"(installation/token|app|app-manifests|applications|authorizations|credentials|admin|copilot_internal)(/.*)?"
    r"|(repos/[^/]+|repositories|orgs|enterprises)/[^/]+/(actions/runners/(?!\d+/labels).*|keys.*)"
    r"|user/\w*keys.*",
    re.IGNORECASE,
)
_MOVES_NO_REF = re.compile(
    r"(issues|labels|milestones|comments|statuses|check-runs|check-suites|actions|dispatches|environments|projects"
    r"|dependabot|dependency-graph|secret-scanning|security-advisories|attestations|topics|subscription|notifications"
    r"|collaborators|invitations|autolinks|hooks|rulesets|properties|pages|forks|generate)(/.+)?"
    r"|pulls(/comments/.+|/\d+(/(comments|reviews|requested_reviewers|merge)(/.+)?)?)?"
    r"|branches/.+/protection(/.+)?|commits/.+/comments|git/(blobs|trees|commits|tags)|deployments/\d+(/statuses)?"
    r"|releases/(assets/\d+|\d+/(assets|reactions)(/\d+)?)|code-scanning/(sarifs|(alerts|analyses)/\d+)"
)
# Spelt in another way than `_moves` knows, these might still be taken for what they resemble.
_MOVES_REFS = re.compile(r"(releases|deployments|transfer)\b.*|", re.IGNORECASE)
_OWNER = re.compile(r"(orgs|organizations|users|enterprises)/[^/]+/?")
_MOVES_NO_REF_ELSEWHERE = re.compile(
    r"(gists|notifications|projects|teams)(/.+)?|user/(repos|(starred|following|packages)/.+)"
    r"|(orgs|users)/[^/]+/(repos|teams|projects|projectsV2|packages|issue-types|actions|dependabot)(/.+)?"
)


def is_read(method: str, path: str) -> bool:
    if path.lower().lstrip("/").startswith("copilot_internal"):  # there even a GET makes a token
        return False
    return method in ("GET", "HEAD") or (method == "POST" and bool(_READS.fullmatch(path)))


def is_upload(method: str, path: str) -> bool:
    return False  # uploads have a service of their own


def classify(method: str, path: str, query: str, body: Any) -> Write:
    """`path` is plain and has no leading slash."""
    what, fields = f"{method} /{path}", body if isinstance(body, dict) else {}
    if _CREDENTIALS.fullmatch(path):
        return Write(what, objection=CREDENTIALS)
    if method not in WRITE_METHODS or re.search(r"//|/$|%[0-9a-fA-F]{2}", path):
        return Write(what, objection=UNCLASSIFIED)
    inside = _REPOSITORY.fullmatch(path)
    repository, rest = (inside[1] or "", inside[2] or "") if inside else ("", "")
    moves = _moves(method, repository, rest, fields) if inside else _moves_elsewhere(path)
    kind = kind_of(f"{method} {rest}", fields)
    if moves is None or (moves and not repository):
        return Write(what, objection=UNCLASSIFIED)
    if query and (moves or method != "DELETE"):
        return Write(what, kind=kind, objection=IN_THE_ADDRESS)
    return Write(what, words(body), kind, moves, _files(rest, fields) or unnamed_content(body))


def _files(path: str, body: Mapping[str, Any]) -> tuple[File, ...]:
    """Those that a write inside a repository names. What a new tree leaves out shows once a ref is moved to it."""
    if path.startswith("contents/"):
        return (file_of(path.removeprefix("contents/"), body.get("content")),)
    if path == "git/trees" and isinstance(entries := body.get("tree"), list):
        objects = (each for each in entries if isinstance(each, dict))
        return tuple(file_of(each.get("path"), each.get("content"), is_text=True) for each in objects)
    return ()


def _moves_elsewhere(path: str) -> tuple[Move, ...] | None:
    if _MOVES_NO_REF_ELSEWHERE.fullmatch(path):
        return ()
    rest = _OWNER.sub("", path.lower(), count=1)
    return None if not rest or rest.startswith("repos") or may_move_a_ref(rest) else ()


def _moves(method: str, repository: str, path: str, body: Mapping[str, Any]) -> tuple[Move, ...] | None:
    """The refs that a write inside a repository changes, or None if that cannot be told."""
    match method, path.split("/"):
        case "POST", ["git", "refs"]:
            return (Move("create", repository, str(body.get("ref") or "?"), new=_named(body, "sha")),)
        case "PATCH" | "DELETE", ["git", "refs", "heads" | "tags" | "notes", _, *_]:
            kind = "delete" if method == "DELETE" else forward_unless(body.get("force"))
            return (Move(kind, repository, path.removeprefix("git/"), new=_named(body, "sha")),)
        case ("PUT" | "DELETE", ["contents", _, *_]) | ("POST", ["merge-upstream"]):
            return (Move("forward", repository, branch_ref(body["branch"]) if body.get("branch") else ""),)
        case "POST", ["merges"]:
            return (Move("forward", repository, branch_ref(body.get("base", "")), new=_named(body, "head")),)
        case "POST", ["branches", *name, "rename"]:
            old, new = branch_ref("/".join(name)), branch_ref(body.get("new_name", ""))
            return Move("delete", repository, old), Move("create", repository, new)
        case "PUT", ["pulls", number, "update-branch"] if PULL_NUMBER.fullmatch(number):
            return (Move("forward", repository, pull=int(number)),)
        case "POST", ["deployments"]:  # unless told not to, it first merges the default branch into the ref
            merges = body.get("auto_merge") is not False
            return (Move("forward", repository, branch_ref(body.get("ref", ""))),) if merges else ()
        case "DELETE", ["releases", number] if number.isdecimal():
            return ()
        case "POST" | "PATCH", ["releases", *number] if len(number) <= 1:  # publishing one makes its tag
            tag = f"refs/tags/{body.get('tag_name', 'unnamed')}"
            return (Move("create", repository, tag, new=_named(body, "target_commitish")),)
        case "PATCH", [""] if not body.keys() & {"default_branch", "name"}:
            return ()
    may_move = _MOVES_REFS.fullmatch(path) or may_move_a_ref(path.lower())
    return None if may_move and not _MOVES_NO_REF.fullmatch(path) else ()


def _named(body: Mapping[str, Any], key: str) -> str:
    return str(body.get(key) or "")
