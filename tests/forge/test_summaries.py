from dataclasses import replace
from datetime import UTC, datetime

import pytest

from handbell.domain.thread import GHOST, Post, ReviewThread, Thread
from handbell.forge.reviews import finished_on, outdated_summaries
from handbell.text.marker import Marker


def post(second, kind="answer", *, is_own=True, is_hidden=False, job="review", run="", **fields):
    body, at = f"Text\n\n{Marker(kind, job=job, run=run or str(second), **fields)}", datetime.fromtimestamp(second, UTC)
    return Post(kind="comment", id=second, author=GHOST, body=body, created_at=at, is_own=is_own, is_hidden=is_hidden)


def thread(*comments, reviews=()):
    return Thread(number=1, state="open", viewer=GHOST, comments=comments, reviews=reviews)


def test_only_this_jobs_earlier_summaries_are_outdated():
    kept = (
        post(3, job=""),
        post(4, job="other"),
        post(5, is_own=False),
        post(6, branch="work"),
        post(7, is_hidden=True),
        post(7, run="now"),
    )
    posts = thread(post(1), post(2, "part"), *kept, post(8), post(9))
    outdated = outdated_summaries(posts, "review", "now", before=8)
    assert [each.id for each in outdated] == [1, 2]


FINISHED = {
    "later posts are parts or other jobs'": thread(
        post(1, diff="abc"), post(2, "part"), post(3, job=""), post(4, job="other")
    ),
    "the latest post is a review": thread(reviews=(post(1, "review", diff="abc"),)),
}
UNFINISHED = {
    "a later run did not finish": thread(post(1, diff="abc"), post(2)),
    "a later run finished on another diff": thread(post(1, diff="abc"), post(2, diff="def")),
    "a post of the same second disagrees": thread(post(1), reviews=(post(1, "review", diff="abc"),)),
    "someone else wrote the marker": thread(post(1, diff="abc", is_own=False)),
    "this run wrote the marker": thread(post(1, diff="abc", run="now")),
    "one of two steps did not finish": thread(post(1, run="both"), post(2, diff="abc", run="both")),
    "two steps disagree on the findings": thread(*(post(n, diff="abc", run="both", findings=str(n)) for n in (1, 2))),
}


@pytest.mark.parametrize("case", FINISHED)
def test_the_jobs_latest_post_says_that_it_finished_on_this_diff(case):
    assert finished_on(FINISHED[case], "review", "now", "abc")


@pytest.mark.parametrize(("is_dismissed", "findings"), [(False, "3"), (True, "2")])
def test_a_finding_that_was_dismissed_since_is_not_counted_after_a_skip(is_dismissed, findings):
    review = post(3, "review", diff="abc", findings="3", fingerprint="1.2.outside")
    first, second = (
        ReviewThread(id=str(n), path="a", line=n, posts=(post(n, "finding", fingerprint=str(n)),)) for n in (1, 2)
    )
    now = replace(thread(reviews=(review,)), review_threads=(first, replace(second, is_dismissed=is_dismissed)))
    assert finished_on(now, "review", "now", "abc").findings == findings


@pytest.mark.parametrize("case", UNFINISHED)
def test_the_job_does_not_count_as_finished_on_this_diff(case):
    assert not finished_on(UNFINISHED[case], "review", "now", "abc")
