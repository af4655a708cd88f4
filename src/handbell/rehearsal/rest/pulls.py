"""Pull requests and their reviews."""

from starlette.responses import JSONResponse, PlainTextResponse, Response

from handbell.rehearsal.call import ApiCall
from handbell.rehearsal.changes import changed_files, commits_between, propose, totals
from handbell.rehearsal.records import Anchor, Json
from handbell.rehearsal.rest import shapes
from handbell.rehearsal.rest.issues import in_state
from handbell.rehearsal.rest.routing import Routes

route = Routes()


def _position(comment: Json) -> Json:
    line = None if comment.get("subject_type") == "file" else comment["line"]
    side, start_line = comment.get("side", "RIGHT"), comment.get("start_line")
    return {"path": comment["path"], "line": line, "side": side, "start_line": start_line}


@route("GET ~/pulls", "pull_requests")
def list_pulls(call: ApiCall) -> Response:
    return call.page(
        [
            shapes.pull(call.repo, pull)
            for pull in reversed(call.repo.pulls)
            if in_state(call, pull)
            and call.query.get("head") in (None, f"{(pull.fork or call.repo.name).partition('/')[0]}:{pull.head}")
            and call.query.get("base") in (None, pull.base)
        ]
    )


@route("POST ~/pulls", "pull_requests")
def create_pull(call: ApiCall) -> Json:
    given = call.json
    pull = propose(
        call.repo, given["head"], given["base"], given["title"], given.get("body"), call.login, given.get("draft")
    )
    return shapes.pull(call.repo, pull)


@route(r"GET ~/pulls/(\d+)", "pull_requests")
def get_pull(call: ApiCall, number: str) -> Json | Response:
    pull = call.repo.pull(number)
    if call.accepts("diff", "patch"):
        return PlainTextResponse(call.repo.git.diff(pull.base_sha, pull.head_sha))
    return shapes.pull(call.repo, pull) | totals(call.repo.git, pull)


@route(r"GET ~/pulls/(\d+)/files", "pull_requests")
def list_files(call: ApiCall, number: str) -> Response:
    pull = call.repo.pull(number)
    return call.page(changed_files(call.repo.git, pull.base_sha, pull.head_sha))


@route(r"GET ~/pulls/(\d+)/commits", "pull_requests")
def list_commits(call: ApiCall, number: str) -> Response:
    pull = call.repo.pull(number)
    return call.page(commits_between(call.repo.git, pull.base_sha, pull.head_sha))


@route(r"GET ~/pulls/(\d+)/reviews", "pull_requests")
def list_reviews(call: ApiCall, number: str) -> Response:
    return call.page([shapes.post(call.repo, post) for post in call.repo.posts_on(call.repo.pull(number), "review")])


@route(r"GET ~/pulls/\d+/reviews/(\d+)", "pull_requests")
def get_review(call: ApiCall, number: str) -> Json:
    return shapes.post(call.repo, call.repo.post(number, "review"))


@route(r"GET ~/pulls/\d+/reviews/(\d+)/comments", "pull_requests")
def list_review_comments(call: ApiCall, number: str) -> Response:
    return call.page([shapes.post(call.repo, post) for post in call.repo.posts if post.review_id == int(number)])


@route(r"POST ~/pulls/(\d+)/reviews", "pull_requests")
def create_review(call: ApiCall, number: str) -> Response:
    given = call.json
    review = call.repo.review(
        call.repo.pull(number),
        given.get("body", ""),
        given.get("event", ""),
        by=call.login,
        commit=given.get("commit_id", ""),
        comments=[(Anchor(**_position(comment)), comment["body"]) for comment in given.get("comments", [])],
    )
    return JSONResponse(shapes.post(call.repo, review))


@route(r"POST ~/pulls/(\d+)/comments", "pull_requests")
def create_inline_comment(call: ApiCall, number: str) -> Json:
    given, pull = call.json, call.repo.pull(number)
    if "in_reply_to" in given:
        return reply(call, given["in_reply_to"])
    post = call.repo.inline(pull, given["body"], by=call.login, commit=given["commit_id"], **_position(given))
    return shapes.post(call.repo, post)


@route(r"POST ~/pulls/\d+/comments/(\d+)/replies", "pull_requests")
def reply(call: ApiCall, number: str) -> Json:
    return shapes.post(call.repo, call.repo.reply(call.repo.post(number, "inline"), call.json["body"], by=call.login))
