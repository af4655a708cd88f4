"""The summaries that a job posted on a thread in its earlier runs."""

from dataclasses import replace

from handbell.domain.thread import Post, Thread
from handbell.forge.reviews import findings_in_text, open_findings, own_findings, own_posts
from handbell.text.marker import Marker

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
    written = [(post.edited_at or post.created_at, marker) for post, marker in posts]
    newest = max((time for time, _ in written), default=None)
    last = [marker for time, marker in written if time == newest]  # the forge counts whole seconds
    runs = {marker.run for marker in last}
    results = {(marker.diff, marker.findings) for _, marker in posts if marker.run in runs}
    if not (last and results == {(diff, last[0].findings)}):
        return None
    if not any(each.is_dismissed for each in own_findings(thread, job)):
        return last[0]
    # A finding may have been dismissed since that run counted them.
    of_last_run = [post for post, marker in posts if marker.run in runs]
    standing = len(open_findings(thread, job)) + sum(post in of_last_run for post, _, _ in findings_in_text(thread))
    return replace(last[0], findings=str(min(standing, int(last[0].findings))))


def _of_job(posts: tuple[Post, ...], job: str, run: str) -> list[tuple[Post, Marker]]:
    """Leaves out this run's posts, which come from another step or another call of a reusable workflow."""
    return [(post, marker) for post, marker in own_posts(posts) if marker.job == job and marker.run != run]
