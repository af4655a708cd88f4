"""What handbell said in earlier reviews.

Other workflows and tools may post under the same identity, so a post is handbell's only if it also has the marker.
"""

import hashlib
from collections.abc import Iterable

from handbell.domain.ledger import Finding
from handbell.domain.thread import Post, ReviewThread, Thread
from handbell.text.marker import Marker, read_marker

FINGERPRINT_LENGTH = 12


def fingerprint(path: str, code: str, text: str) -> str:
    """Identifies a finding by its file, code and text, whatever the line number and the spacing."""
    parts = (path, "".join(code.split()), "".join(text.casefold().split()))
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:FINGERPRINT_LENGTH]


def review_marker(findings: Iterable[Finding], job: str) -> Marker:
    return Marker("review", fingerprint=".".join(finding.fingerprint for finding in findings), job=job)


def own_findings(thread: Thread) -> list[ReviewThread]:
    """The threads that handbell opened, resolved or not."""
    marked = ((opened, _own_marker(opened.posts[0])) for opened in thread.review_threads if opened.posts)
    return [opened for opened, marker in marked if marker and marker.kind == "finding"]


def open_findings(thread: Thread, job: str) -> list[ReviewThread]:
    """This job's threads that are neither resolved nor outdated."""
    current = (opened for opened in own_findings(thread) if not (opened.is_resolved or opened.is_outdated))
    return [opened for opened in current if _is_by(job, opened.posts[0])]


def last_reviewed_commit(thread: Thread, job: str) -> str:
    """Empty if this job has not reviewed the pull request. Another job's review may have looked for other things."""
    posts = [*(opened.posts[0] for opened in own_findings(thread)), *thread.reviews]
    ours = [post for post in posts if post.commit and _is_by(job, post)]
    return max(ours, key=lambda post: post.created_at).commit if ours else ""


def earlier_findings(thread: Thread) -> dict[str, list[ReviewThread]]:
    """The fingerprints of all that handbell has found before, each with the threads that it is known to have opened."""
    bodies = [post.body for post in (*thread.reviews, *thread.comments) if post.is_own]
    earlier: dict[str, list[ReviewThread]] = {mark: [] for body in bodies for mark in _fingerprints(body)}
    for opened in own_findings(thread):
        for mark in _fingerprints(opened.posts[0].body):
            earlier.setdefault(mark, []).append(opened)
    return earlier


def marked_body(finding: Finding, job: str) -> str:
    return f"{finding.body}\n\n{Marker('finding', fingerprint=finding.fingerprint, job=job)}"


def _own_marker(post: Post) -> Marker | None:
    return read_marker(post.body) if post.is_own else None


def _is_by(job: str, post: Post) -> bool:
    marker = _own_marker(post)
    return marker is not None and marker.job == job


def _fingerprints(body: str) -> list[str]:
    marker = read_marker(body)
    return marker.fingerprint.split(".") if marker and marker.fingerprint else []
