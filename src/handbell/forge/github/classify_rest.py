"""Classifies REST requests. A write passes only if it is known, so an odd spelling of a path gets a refusal."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from handbell.domain.write import Move, Write, kind_of
from handbell.policy.writes import CREDENTIALS, UNCLASSIFIED, Refusal, branch_ref, forward_unless, words

_REPOSITORY = re.compile(r"(?:repos/([\w.-]+/[\w.-]+)|repositories/\d+)(?:/(.+))?", re.ASCII)
_READS = re.compile(r"markdown(/raw)?|repos/[^/]+/[^/]+/releases/generate-notes")
_CREDENTIALS = re.compile(
    r"(installation/token|app|app-manifests|applications|authorizations|credentials|admin)(/.*)?"
    r"|(repos/[^/]+|repositories|orgs|enterprises)/[^/]+/(actions/runners/(?!\d+/labels).*|keys.*)"
    r"|user/\w*keys.*",
    re.IGNORECASE,
)
_MOVES_NO_REF = re.compile(
    r"(issues|labels|milestones|comments|statuses|check-runs|check-suites|actions|dispatches|environments|projects"
    r"|dependabot|dependency-graph|secret-scanning|security-advisories|attestations|topics|subscription|notifications"
    r"|collaborators|invitations|autolinks|hooks|rulesets|properties|pages|forks|generate)(/.+)?"
    r"|pulls(/comments/.+|/\d+(/(comments|reviews|requested_reviewers|merge)(/.+)?)?)?"
    r"|commits/.+/comments|git/(blobs|trees|commits|tags)|deployments/\d+(/statuses)?"
    r"|releases/(assets/\d+|\d+/(assets|reactions)(/\d+)?)|code-scanning/(sarifs|(alerts|analyses)/\d+)"
)
_MOVES_NO_REF_ELSEWHERE = re.compile(
    r"(gists|notifications|projects|teams)(/.+)?|user/(repos|(starred|following|packages)/.+)"
    r"|(orgs|users)/[^/]+/(repos|teams|projects|projectsV2|packages|issue-types|actions|dependabot)(/.+)?"
)


def plain_path(raw: str) -> str:
    """The path as GitHub will read it. One that a server on the way could read differently is refused."""
    path = unquote(raw)
    if {".", ".."} & set(re.split(r"[/\\;]", unquote(path))) or re.search(r"[\x00-\x1f\x7f]", path) or "#" in raw:
        raise Refusal("The path must be plain, without dot segments or control characters.", 400)
    return path


def is_read(method: str, path: str) -> bool:
    if path.lower().lstrip("/").startswith("copilot_internal"):  # there even a GET makes a token
        return False
    return method in ("GET", "HEAD") or (method == "POST" and bool(_READS.fullmatch(path)))


def classify(method: str, path: str, query: str, body: Any) -> Write:
    """`path` is plain and has no leading slash."""
    what, fields = f"{method} /{path}", body if isinstance(body, dict) else {}
    if _CREDENTIALS.fullmatch(path):
        return Write(what, objection=CREDENTIALS)
    if method not in ("POST", "PUT", "PATCH", "DELETE") or re.search(r"//|/$|%[0-9a-fA-F]{2}", path):
        return Write(what, objection=UNCLASSIFIED)
    if inside := _REPOSITORY.fullmatch(path):
        repository, rest = inside[1] or "", inside[2] or ""
        moves, kind = _moves(method, repository, rest, fields), kind_of(f"{method} {rest}", fields)
    else:
        repository, moves, kind = "", () if _MOVES_NO_REF_ELSEWHERE.fullmatch(path) else None, "other"
    if moves is None or (moves and not repository):
        return Write(what, objection=UNCLASSIFIED)
    if query and (moves or method != "DELETE"):
        return Write(what, kind=kind, objection="Send a write's parameters as JSON, not in the address.")
    return Write(what, words(body), kind, moves)


def _moves(method: str, repository: str, path: str, body: Mapping[str, Any]) -> tuple[Move, ...] | None:
    """The refs that a write inside a repository changes, or None if that cannot be told."""
    match method, path.split("/"):
        case "POST", ["git", "refs"]:
            return (Move("create", repository, str(body.get("ref") or "?")),)
        case "PATCH" | "DELETE", ["git", "refs", "heads" | "tags" | "notes", _, *_]:
            kind = "delete" if method == "DELETE" else forward_unless(body.get("force"))
            return (Move(kind, repository, path.removeprefix("git/")),)
        case ("PUT" | "DELETE", ["contents", _, *_]) | ("POST", ["merge-upstream"]):
            return (Move("forward", repository, branch_ref(body["branch"]) if body.get("branch") else ""),)
        case "POST", ["merges"]:
            return (Move("forward", repository, branch_ref(body.get("base", ""))),)
        case "POST", ["branches", *name, "rename"]:
            old, new = branch_ref("/".join(name)), branch_ref(body.get("new_name", ""))
            return Move("delete", repository, old), Move("create", repository, new)
        case "PUT", ["pulls", number, "update-branch"] if re.fullmatch(r"[1-9][0-9]{0,9}", number):
            return (Move("forward", repository, pull=int(number)),)
        case "POST", ["deployments"]:  # unless told not to, it first merges the default branch into the ref
            merges = body.get("auto_merge") is not False
            return (Move("forward", repository, branch_ref(body.get("ref", ""))),) if merges else ()
        case "DELETE", ["releases", number] if number.isdecimal():
            return ()
        case "POST" | "PATCH", ["releases", *number] if len(number) <= 1:  # publishing one makes its tag
            return (Move("create", repository, f"refs/tags/{body.get('tag_name', 'unnamed')}"),)
        case "PATCH", [""] if not body.keys() & {"default_branch", "name"}:
            return ()
    return () if _MOVES_NO_REF.fullmatch(path) else None
