import pytest

from handbell.auth.tokens import GivenToken
from handbell.domain.thread import GHOST, PullRequest
from handbell.forge.errors import Forbidden, NotFound
from handbell.forge.github import threads
from handbell.forge.github.client import GitHub
from handbell.forge.github.threads import fetch_thread
from handbell.rehearsal.graph.endpoint import answer_graphql
from handbell.rehearsal.records import Anchor

BOT = "github-actions[bot]"


@pytest.fixture
def pull(github):
    return github.open_pull({"app.py": "new\n"}, fork="bob/widgets")


async def altered_answer(client, github, pull):
    """Returns the pull request of a real answer, and the answer, which the next request will get as it then stands."""
    await fetch_thread(client, pull.number, is_pull=True)
    request = github.requests[-1]
    answer = answer_graphql(github, github.authenticate(request.token), request.json)
    github.fail("graphql", 200, json=answer)
    return answer["data"]["repository"]["pullRequest"], answer


async def test_an_issue_takes_one_request(client, github):
    issue = github.open_issue(state="closed")
    edited, hidden = github.comment(issue, "First"), github.comment(issue, "Spam", by="dependabot[bot]")
    github.edit(edited, "First!")
    hidden.is_hidden, hidden.id = True, 2**40

    thread = await fetch_thread(client, issue.number, is_pull=False)

    first, second = thread.comments
    assert (thread.state, thread.pull, thread.unfetched, thread.viewer.login) == ("closed", None, 0, BOT)
    assert (first.body, first.created_at, first.edited_at) == ("First!", edited.created_at, edited.edited_at)
    assert (second.id, second.is_hidden, second.author.login) == (2**40, True, "dependabot[bot]")
    assert (first.author.is_bot, second.author.is_bot, len(github.requests)) == (False, True, 1)


async def test_a_pull_request_takes_one_request(client, github, pull):
    review = github.review(pull, "Hm", "REQUEST_CHANGES", by="alice", comments=[(Anchor(path="app.py", line=1), "Why")])
    opening = github.posts[-1]
    github.reply(opening, "Because", by=BOT)
    opening.anchor.is_resolved = True

    thread = await fetch_thread(client, pull.number, is_pull=True)

    assert thread.pull == PullRequest(
        head_ref="feature", head_sha=pull.head_sha, base_ref="main", is_open=True, is_fork=True,
        head_repository="bob/widgets", fork_pushed_at=pull.pushed_at,
        additions=1, deletions=2, file_count=1, commit_count=1,
    )  # fmt: skip
    assert (thread.reviews[0].verdict, thread.reviews[0].commit) == ("CHANGES_REQUESTED", pull.head_sha)
    [talk] = thread.review_threads
    assert (talk.path, talk.line, talk.hunk, talk.is_resolved) == ("app.py", 1, opening.anchor.hunk, True)
    assert [(post.body, post.is_own) for post in talk.posts] == [("Why", False), ("Because", True)]
    assert (talk.posts[0].review_id, len(github.requests)) == (review.id, 1)


async def test_a_pending_review_is_left_out_with_its_comments(client, github, pull):
    github.review(pull, "Draft", "", by=BOT, comments=[(Anchor(path="app.py", line=1), "Draft")])
    thread = await fetch_thread(client, pull.number, is_pull=True)
    assert (thread.reviews, thread.review_threads, thread.unfetched) == ((), (), 0)


async def test_long_lists_are_fetched_whole_and_in_order(client, github, pull):
    comments = [github.comment(pull, "A comment").id for _ in range(250)]
    opening = github.inline(pull, "Opening", "app.py", 1)
    replies = [github.reply(opening, "A reply").id for _ in range(120)]

    thread = await fetch_thread(client, pull.number, is_pull=True)

    [talk] = thread.review_threads
    assert [post.id for post in thread.comments] == comments
    assert (len(thread.reviews), thread.unfetched, len(github.requests)) == (121, 0, 1 + 2 + 1)
    assert [post.id for post in talk.posts] == [opening.id, *replies[-100:]]


async def test_past_the_budget_the_newest_are_kept_and_the_rest_is_counted(client, github, pull, monkeypatch):
    monkeypatch.setattr(threads, "REQUEST_LIMIT", 2)
    comments = [github.comment(pull, "A comment").id for _ in range(350)]
    thread = await fetch_thread(client, pull.number, is_pull=True)
    assert [post.id for post in thread.comments] == comments[-200:]
    assert (thread.unfetched, len(github.requests)) == (150, 2)


async def test_a_hidden_fork_a_deleted_author_and_a_denied_item_are_borne(client, github, pull):
    github.comment(pull, "Orphaned")
    node, answer = await altered_answer(client, github, pull)
    node["headRepository"] = node["comments"]["nodes"][0]["author"] = None
    node["comments"]["nodes"].append(None)
    answer["errors"] = [{"type": "FORBIDDEN", "path": ["repository", "pullRequest", "headRepository"], "message": "No"}]

    thread = await fetch_thread(client, pull.number, is_pull=True)

    assert (thread.pull.is_fork, thread.pull.fork_pushed_at) == (True, None)
    assert [(post.author, post.is_own) for post in thread.comments] == [(GHOST, False)]


async def test_own_posts_are_known_by_their_author_and_a_namesake_is_not(client, github, pull):
    github.comment(pull, "Ours", by=BOT)
    github.comment(pull, "A person's", by="github-actions")
    node, _ = await altered_answer(client, github, pull)
    node["comments"]["nodes"][0]["viewerDidAuthor"] = False
    thread = await fetch_thread(client, pull.number, is_pull=True)
    assert [post.is_own for post in thread.comments] == [True, False]


async def test_a_thread_that_is_missing_or_forbidden_is_an_error(client, http, job, github, pull):
    with pytest.raises(NotFound, match="99"):
        await fetch_thread(client, 99, is_pull=False)
    weak = GitHub(http, job, GivenToken(github.issue_token(permissions={"contents": "read"})))
    with pytest.raises(Forbidden, match="pull-requests: read"):
        await fetch_thread(weak, pull.number, is_pull=True)
