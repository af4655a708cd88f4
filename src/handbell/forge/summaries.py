"""The summaries that a job posted on a thread in its earlier runs."""

from datetime import datetime

from handbell.domain.thread import Post, Thread
from handbell.text.marker import Marker, read_marker

FOLD_LIMIT = 12  # as many comments as one summary can take


def outdated_summaries(thread: Thread, job: str, run: str, *, before: float) -> list[Post]:
    """The comments that the one with the id `before` replaces. A comment that points to a branch is never outdated."""
    return [
        post
        for post, marker in _of_job(thread.comments, job, run)
        if post.id < before and not (post.is_hidden or marker.branch or marker.kind == "review")
    ][-FOLD_LIMIT:]


def finished_on(thread: Thread, job: str, run: str, diff: str) -> Marker | None:
    """The marker of the job's latest post, if that ended a finished run on this diff, and all its steps agree."""
    posts = [pair for pair in _of_job((*thread.comments, *thread.reviews), job, run) if pair[1].kind != "part"]
    newest = max((_written_at(post) for post, _ in posts), default=None)
    last = [marker for post, marker in posts if _written_at(post) == newest]  # the forge counts whole seconds
    runs = {marker.run for marker in last}
    results = {(marker.diff, marker.findings) for _, marker in posts if marker.run in runs}
    return last[0] if last and results == {(diff, last[0].findings)} else None


def _of_job(posts: tuple[Post, ...], job: str, run: str) -> list[tuple[Post, Marker]]:
    """Leaves out this run's posts, which come from another step or another call of a reusable workflow."""
    marked = ((post, read_marker(post.body)) for post in posts if post.is_own)
    return [(post, marker) for post, marker in marked if marker and marker.job == job and marker.run != run]


def _written_at(post: Post) -> datetime:
    return post.edited_at or post.created_at
