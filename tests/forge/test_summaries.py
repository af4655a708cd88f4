from datetime import UTC, datetime

from handbell.domain.thread import GHOST, Post, Thread
from handbell.forge.summaries import finished_on, outdated_summaries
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


def test_only_the_jobs_last_word_says_on_which_diff_it_finished():
    def is_finished(*comments, reviews=()):
        return bool(finished_on(thread(*comments, reviews=reviews), "review", "now", "abc"))

    assert is_finished(post(1, diff="abc"), post(2, "part"), post(3, job=""), post(4, job="other"))
    assert is_finished(reviews=(post(1, "review", diff="abc"),))
    assert not is_finished(post(1, diff="abc"), post(2))
    assert not is_finished(post(1, diff="abc"), post(2, diff="def"))
    assert not is_finished(post(1), reviews=(post(1, "review", diff="abc"),))
    assert not is_finished(post(1, diff="abc", is_own=False))
    assert not is_finished(post(1, diff="abc", run="now"))
    assert not is_finished(post(1, run="two-steps"), post(2, diff="abc", run="two-steps"))
    assert not is_finished(*(post(step, diff="abc", run="two-steps", findings=str(step)) for step in (1, 2)))
