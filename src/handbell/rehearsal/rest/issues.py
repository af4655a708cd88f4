"""The repository, its issues and pull requests, their labels, comments and reviews."""

from starlette.responses import JSONResponse, PlainTextResponse, Response

from handbell.domain.thread import PostKind
from handbell.rehearsal import shapes
from handbell.rehearsal.call import ApiCall, Routes
from handbell.rehearsal.records import Anchor, ApiError, Issue, Json, Post, Pull

_COMMENTS: dict[str, PostKind] = {"issues": "comment", "pulls": "inline"}

route = Routes()
route.table("", {
    "GET ~": lambda call: shapes.repository(call.repo),
    "GET ~/labels": lambda call: shapes.labels(call.repo.labels),
    r"GET ~/issues/(\d+)": lambda call, n: shapes.issue(call.repo, call.issue(n)),
    r"POST ~/issues/(\d+)/comments": lambda call, n: call.repo.comment(call.issue(n), call.json["body"], by=call.login),
})  # fmt: skip
route.table("pull_requests", {
    "POST ~/pulls": lambda call: call.repo.propose(call.json["head"], call.json["base"], call.json, call.login),
    r"GET ~/pulls/(\d+)/files": lambda call, n: call.repo.git.changed_files(*call.repo.pull(n).span),
    r"GET ~/pulls/(\d+)/commits": lambda call, n: call.repo.git.commits(*call.repo.pull(n).span),
    r"GET ~/pulls/(\d+)/reviews": lambda call, n: call.repo.posts_on(call.repo.pull(n), "review"),
    r"GET ~/pulls/\d+/reviews/(\d+)": lambda call, n: call.repo.post(n, "review"),
    r"GET ~/pulls/\d+/reviews/(\d+)/comments": lambda call, n: call.repo.comments_of_review(int(n)),
})  # fmt: skip


def _in_state(call: ApiCall, issue: Issue) -> bool:
    return call.query.get("state", "open") in ("all", "open" if issue.state == "open" else "closed")


def _position(comment: Json) -> Json:
    line = None if comment.get("subject_type") == "file" else comment["line"]
    side, start_line = comment.get("side", "RIGHT"), comment.get("start_line")
    return {"path": comment["path"], "line": line, "side": side, "start_line": start_line}


@route("GET ~/issues", "issues")
def list_issues(call: ApiCall) -> list[Json]:
    return [shapes.issue(call.repo, issue) for issue in reversed(call.repo.issues.values()) if _in_state(call, issue)]


@route("POST ~/issues", "issues")
def create_issue(call: ApiCall) -> Issue:
    given = call.json
    return call.repo.open_issue(given["title"], given.get("body") or "", by=call.login, labels=given.get("labels", []))


@route(r"PATCH ~/(issues|pulls)/(\d+)")
def edit_issue(call: ApiCall, family: str, number: str) -> Json | Issue:
    issue = call.issue(number)
    if "body" in call.json:
        call.repo.edit(issue, call.json["body"] or "")
    for name in call.json.keys() & {"title", "state", "labels", "assignees"}:
        setattr(issue, name, call.json[name])
    return issue if family == "pulls" else shapes.issue(call.repo, issue)


@route(r"POST ~/issues/(\d+)/labels")
def add_labels(call: ApiCall, number: str) -> list[Json]:
    issue = call.issue(number)
    issue.labels = list(dict.fromkeys(issue.labels + call.json["labels"]))
    return shapes.labels(issue.labels)


@route(r"DELETE ~/issues/(\d+)/labels/(.+)")
def remove_label(call: ApiCall, number: str, name: str) -> list[Json]:
    issue = call.issue(number)
    if name not in issue.labels:
        raise ApiError(404, "Label does not exist")
    issue.labels.remove(name)
    return shapes.labels(issue.labels)


@route(r"GET ~/(issues|pulls)/(\d+)/comments")
def list_comments(call: ApiCall, family: str, number: str) -> list[Json]:
    comments = [shapes.post(call.repo, post) for post in call.repo.posts_on(call.issue(number), _COMMENTS[family])]
    if family == "pulls" and call.query.get("direction") == "desc":
        comments.reverse()
    return [comment for comment in comments if comment["updated_at"] >= call.query.get("since", "")]


@route(r"(?:GET|PATCH|DELETE) ~/(issues|pulls)/comments/(\d+)")
def one_comment(call: ApiCall, family: str, number: str) -> Post | None:
    post = call.permitted(call.repo.post(number, _COMMENTS[family]))
    if call.method == "DELETE":
        call.repo.posts.remove(post)
        return None
    if call.method == "PATCH":
        call.repo.edit(post, call.json["body"])
    return post


@route("GET ~/pulls", "pull_requests")
def list_pulls(call: ApiCall) -> list[Pull]:
    return [
        pull
        for pull in reversed(call.repo.pulls)
        if _in_state(call, pull)
        and call.query.get("head") in (None, f"{(pull.fork or call.repo.name).partition('/')[0]}:{pull.head}")
        and call.query.get("base") in (None, pull.base)
    ]


@route(r"GET ~/pulls/(\d+)", "pull_requests")
def get_pull(call: ApiCall, number: str) -> Json | Response:
    pull = call.repo.pull(number)
    if call.accepts("diff", "patch"):
        return PlainTextResponse(call.repo.git.diff(*pull.span))
    return shapes.pull(call.repo, pull) | call.repo.git.totals(*pull.span)


@route(r"POST ~/pulls/(\d+)/reviews", "pull_requests")
def create_review(call: ApiCall, number: str) -> Response:
    given, pull = call.json, call.repo.pull(number)
    body, event, commit = (given.get(name, "") for name in ("body", "event", "commit_id"))
    comments = [(Anchor(**_position(comment)), comment["body"]) for comment in given.get("comments", [])]
    review = call.repo.review(pull, body, event, by=call.login, commit=commit, comments=comments)
    return JSONResponse(shapes.post(call.repo, review))


@route(r"POST ~/pulls/(\d+)/comments(?:/(\d+)/replies)?", "pull_requests")
def create_inline_comment(call: ApiCall, number: str, replied_to: str | None) -> Post:
    given, pull = call.json, call.repo.pull(number)
    if first := replied_to or given.get("in_reply_to"):
        return call.repo.reply(call.repo.post(first, "inline"), given["body"], by=call.login)
    return call.repo.inline(pull, given["body"], by=call.login, commit=given["commit_id"], **_position(given))
