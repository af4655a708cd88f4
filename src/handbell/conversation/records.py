"""What handbell's own comments on a thread record: which run has which request, and what the runs cost."""

from handbell.boot.recover import WORKING
from handbell.domain.thread import Post, Thread
from handbell.forge.reviews import own_posts
from handbell.text.marker import Marker


def records(thread: Thread) -> list[tuple[Post, Marker]]:
    """One for each run's comment. The relay removes markers from whatever the agent posts."""
    return [(post, marker) for post, marker in own_posts(thread.posts) if marker.kind == "answer"]


def claiming(thread: Thread, request: Post) -> list[Post]:
    """The comments of the runs that were started by this request, or took it."""
    return [post for post, marker in records(thread) if request.key in (marker.request, *marker.took.split("/"))]


def costs(thread: Thread) -> tuple[list[float], int]:
    """The cost of each run that called the model, and the number of ended runs that recorded none."""
    found = [(post, marker.costs) for post, marker in records(thread)]
    unrecorded = sum(not amounts and not post.body.startswith(WORKING) for post, amounts in found)
    return [amount for _, amounts in found for amount in amounts if amount], unrecorded
