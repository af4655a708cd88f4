"""The repository, its issues, their labels, and comments of both kinds."""

from starlette.responses import JSONResponse, Response

from handbell.rehearsal.call import ApiCall
from handbell.rehearsal.records import ApiError, Issue, Json, Post, Pull
from handbell.rehearsal.rest import shapes
from handbell.rehearsal.rest.routing import Routes

route = Routes()


def _issue(call: ApiCall, number: str | int) -> Issue:
    """These routes serve pull requests too, under their own permission."""
    issue = call.repo.issue(number)
    call.caller.require(issue.scope, write=call.is_write)
    return issue


def _post(call: ApiCall, family: str, number: str) -> Post:
    post = call.repo.post(number, "comment" if family == "issues" else "inline")
    _issue(call, post.issue.number)
    return post


def in_state(call: ApiCall, issue: Issue) -> bool:
    return call.query.get("state", "open") in ("all", "open" if issue.state == "open" else "closed")


@route("GET ~")
def get_repository(call: ApiCall) -> Json:
    return shapes.repository(call.repo)


@route("GET ~/labels")
def list_labels(call: ApiCall) -> Response:
    return call.page(shapes.labels(call.repo.labels))


@route("GET ~/issues", "issues")
def list_issues(call: ApiCall) -> Response:
    newest_first = reversed(call.repo.issues.values())
    return call.page([shapes.issue(call.repo, issue) for issue in newest_first if in_state(call, issue)])


@route("POST ~/issues", "issues")
def create_issue(call: ApiCall) -> Json:
    title, body, labels = call.json["title"], call.json.get("body") or "", call.json.get("labels", [])
    return shapes.issue(call.repo, call.repo.open_issue(title, body, by=call.login, labels=labels))


@route(r"GET ~/issues/(\d+)")
def get_issue(call: ApiCall, number: str) -> Json:
    return shapes.issue(call.repo, _issue(call, number))


@route(r"PATCH ~/(issues|pulls)/(\d+)")
def edit_issue(call: ApiCall, family: str, number: str) -> Json:
    issue = _issue(call, number)
    if "body" in call.json:
        call.repo.edit(issue, call.json["body"] or "")
    for name in call.json.keys() & {"title", "state", "labels", "assignees"}:
        setattr(issue, name, call.json[name])
    as_pull = family == "pulls" and isinstance(issue, Pull)
    return shapes.pull(call.repo, call.repo.pull(number)) if as_pull else shapes.issue(call.repo, issue)


@route(r"POST ~/issues/(\d+)/labels")
def add_labels(call: ApiCall, number: str) -> Response:
    issue = _issue(call, number)
    issue.labels = list(dict.fromkeys(issue.labels + call.json["labels"]))
    return JSONResponse(shapes.labels(issue.labels))


@route(r"DELETE ~/issues/(\d+)/labels/(.+)")
def remove_label(call: ApiCall, number: str, name: str) -> list[Json]:
    issue = _issue(call, number)
    if name not in issue.labels:
        raise ApiError(404, "Label does not exist")
    issue.labels.remove(name)
    return shapes.labels(issue.labels)


@route(r"GET ~/(issues|pulls)/(\d+)/comments")
def list_comments(call: ApiCall, family: str, number: str) -> Response:
    posts = call.repo.posts_on(_issue(call, number), "comment" if family == "issues" else "inline")
    comments = [shapes.post(call.repo, post) for post in posts]
    if family == "pulls" and call.query.get("direction") == "desc":
        comments.reverse()
    return call.page([comment for comment in comments if comment["updated_at"] >= call.query.get("since", "")])


@route(r"POST ~/issues/(\d+)/comments")
def create_comment(call: ApiCall, number: str) -> Json:
    return shapes.post(call.repo, call.repo.comment(_issue(call, number), call.json["body"], by=call.login))


@route(r"GET ~/(issues|pulls)/comments/(\d+)")
def get_comment(call: ApiCall, family: str, number: str) -> Json:
    return shapes.post(call.repo, _post(call, family, number))


@route(r"PATCH ~/(issues|pulls)/comments/(\d+)")
def edit_comment(call: ApiCall, family: str, number: str) -> Json:
    post = _post(call, family, number)
    call.repo.edit(post, call.json["body"])
    return shapes.post(call.repo, post)


@route(r"DELETE ~/(issues|pulls)/comments/(\d+)")
def delete_comment(call: ApiCall, family: str, number: str) -> None:
    call.repo.posts.remove(_post(call, family, number))
