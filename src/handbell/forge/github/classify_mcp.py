"""Classifies calls of the tools of GitHub's MCP server, whether hosted or in a container, old names and new."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from handbell.domain.write import Move, Write, kind_of
from handbell.policy.requests import UNCLASSIFIED, branch_ref, file_of, may_move_a_ref, unnamed_content, words

_READS = re.compile(
    r"(get|list|search|download|compare|check)_\w+"
    r"|(?!(add|create|update|delete|remove|mark)_)\w+_(get|list|search|read)"
)
_FREE_TEXT = ("body", "title", "content", "message", "description", "commit_title", "commit_message")


def classify(tool: str, arguments: Any) -> Write | None:
    """None for a tool that only reads."""
    if _READS.fullmatch(tool):
        return None
    what = f"mcp__github__{tool}"
    if not isinstance(arguments, dict) or _leaves_its_route(arguments):
        return Write(what, objection="`owner`, `repo`, and each path and name must be plain, without `..` or `?`.")
    repository = f"{arguments.get('owner')}/{arguments.get('repo')}"
    match tool, arguments:
        case "create_or_update_file" | "push_files" | "delete_file", _:
            ref = branch_ref(arguments["branch"]) if arguments.get("branch") else ""
            entries = arguments.get("files") if tool == "push_files" else [arguments]
            if not isinstance(entries, list) or not all(map(_is_file, entries)):
                return Write(what, objection="Give each file as an object with a `path`.")
            # The path goes into an address, where it may or may not be escaped.
            given = ((path, each.get("content")) for each in entries for path in _readings(each["path"]))
            files = (file_of(path, content, is_text=True) for path, content in given)
            message = str(arguments.get("message", ""))
            return Write(what, message, moves=(Move("forward", repository, ref),), files=tuple(files))
        case "create_branch", {"branch": str(branch)}:
            return Write(what, moves=(Move("create", repository, f"refs/heads/{branch}"),))
        case "update_pull_request_branch", {"pullNumber": int(number) | float(number)} if number >= 1:
            return Write(what, moves=(Move("forward", repository, pull=int(number)),))
    operation = f"{arguments.get('method', '')} {tool}"  # a tool such as `issue_write` has several methods
    if may_move_a_ref(operation) or "branch" in arguments:
        return Write(what, objection=UNCLASSIFIED)
    return Write(what, words(arguments), kind_of(operation, arguments), files=unnamed_content(arguments))


def _is_file(entry: object) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("path"), str)


def _readings(path: str) -> list[str]:
    return list(dict.fromkeys([path, unquote(path).partition("#")[0]]))


def _leaves_its_route(arguments: Mapping[str, Any]) -> bool:
    """The server puts arguments into addresses unescaped, where one could lead a write to another route."""
    names = [str(arguments[key]) for key in ("owner", "repo") if key in arguments]
    others = [value for key, value in arguments.items() if isinstance(value, str) and key not in _FREE_TEXT]
    return (
        not all(re.fullmatch(r"[\w.-]+", name) for name in names)
        or any(".." in unquote(value).split("/") for value in others)
        or ("branch" in arguments and "?" in str(arguments.get("path")))  # the rest would be read as parameters
    )
