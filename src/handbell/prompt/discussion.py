"""What the agent may read of a thread: what the actor could have seen, as a reader sees it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from handbell.domain.inputs import Inputs
from handbell.domain.job import Job
from handbell.domain.thread import Account, Description, Event, Post, ReviewThread, Thread, account_key
from handbell.forge.reviews import without_fix_links
from handbell.text.marker import read_marker
from handbell.text.sanitise import sanitise, sanitise_line, strip_invisible

Item = Post | ReviewThread


@dataclass(frozen=True, kw_only=True)
class Discussion:
    """All text in it is sanitised."""

    title: str
    body: str
    post: Post | None  # the one that caused the event
    items: tuple[Item, ...]  # oldest first
    beside_post: tuple[ReviewThread, ...]  # the thread that the post is in, or those that its review opened
    linked: Mapping[str, Description]  # the issues that the pull request closes, by their references
    too_late: int  # posts left out because they were written or edited after the event
    unfetched: int

    def sources(self) -> list[tuple[Post | None, str]]:
        """Every text with its post (None for the body), the most important first."""
        posts = [*filter(None, [self.post]), *_posts(self.beside_post)]
        older = reversed(_posts(self.items))
        return [*((post, post.body) for post in posts), (None, self.body), *((post, post.body) for post in older)]


def read_discussion(thread: Thread, event: Event, inputs: Inputs, job: Job) -> Discussion:
    assert event.subject
    trigger = event.post
    if trigger:  # only the thread tells which review a comment on a line came with
        fetched_copy = (post for post in _posts(thread.review_threads) if _is_same(post, trigger))
        trigger = replace(trigger, review_id=next((post.review_id for post in fetched_copy), None))

    def is_background(post: Post) -> bool:
        is_tracking = post.is_own and f"({job.url})" in post.body
        says_something = post.body.strip() or post.verdict not in ("", "COMMENTED")
        wanted = _is_wanted(post.author, inputs) or _came_with(post, trigger)
        return bool(says_something and wanted and not (post.is_hidden or is_tracking or _is_same(post, trigger)))

    def is_shown(post: Post) -> bool:
        return is_background(post) and not _is_late(post, trigger, event.at)

    items: list[Item] = [_clean(post) for post in (*thread.comments, *thread.reviews) if is_shown(post)]
    beside: list[ReviewThread] = []
    for each in thread.review_threads:
        is_beside = any(_is_same(post, trigger) or _came_with(post, trigger) for post in each.posts)
        if (shown := _clean_thread(each, is_shown)).posts:
            (beside if is_beside else items).append(shown)
    fetched: tuple[Item, ...] = (*thread.comments, *thread.reviews, *thread.review_threads)
    return Discussion(
        title=sanitise_line(event.subject.title),
        body=sanitise(event.subject.body),
        post=trigger and _clean(trigger),
        items=tuple(sorted(items, key=lambda item: _posts([item])[-1].created_at)),
        beside_post=tuple(beside),
        too_late=sum(is_background(post) and _is_late(post, trigger, event.at) for post in _posts(fetched)),
        linked=dict(_linked_issues(thread, event, inputs, job.repository)),
        unfetched=thread.unfetched,
    )


def _linked_issues(thread: Thread, event: Event, inputs: Inputs, home: str) -> Iterator[tuple[str, Description]]:
    """The token may see private repositories that the thread's readers may not."""
    if not (event.subject and thread.description and thread.description.body.split() == event.subject.body.split()):
        return  # a later edit may have brought the link
    for issue in thread.closes:
        text, is_here = issue.description, issue.repository.casefold() == home.casefold()
        is_late = event.at and (text.created_at > event.at or text.was_edited_since(event.at))
        if (is_here or not issue.is_private) and not is_late and _is_wanted(text.author, inputs):
            reference = f"{'' if is_here else issue.repository}#{text.number}"
            yield reference, replace(text, title=sanitise_line(text.title), body=sanitise(text.body).strip())


def _posts(items: Iterable[Item]) -> list[Post]:
    return [post for item in items for post in (item.posts if isinstance(item, ReviewThread) else (item,))]


def _is_same(post: Post, trigger: Post | None) -> bool:
    return trigger is not None and (post.kind, post.id) == (trigger.kind, trigger.id)


def _came_with(post: Post, trigger: Post | None) -> bool:
    """Whether both belong to one review."""
    return trigger is not None and _review_of(trigger) is not None and _review_of(post) == _review_of(trigger)


def _review_of(post: Post) -> int | None:
    return post.id if post.kind == "review" else post.review_id


def _is_late(post: Post, trigger: Post | None, at: datetime | None) -> bool:
    # An earlier run may still have been writing its answer when this one was asked for.
    if at is None or (post.is_own and read_marker(post.body)):
        return False
    if _came_with(post, trigger):
        return post.edited_at is not None and post.edited_at > at
    return post.created_at > at or (post.edited_at is not None and post.edited_at >= at)


def _is_wanted(author: Account, inputs: Inputs) -> bool:
    def is_in(listed: Sequence[str]) -> bool:
        keys = [account_key(login) for login in listed]
        return account_key(author.login) in keys or (author.is_bot and "*" in keys)

    included = inputs.include_comments_by_actor
    return not is_in(inputs.exclude_comments_by_actor) and (not included or is_in(included))


def _clean(post: Post) -> Post:
    is_own = post.is_own and bool(read_marker(post.body))
    return replace(post, body=sanitise(without_fix_links(post.body) if is_own else post.body).strip(), is_own=is_own)


def _clean_thread(thread: ReviewThread, is_shown: Callable[[Post], bool]) -> ReviewThread:
    posts = tuple(_clean(post) for post in thread.posts if is_shown(post))
    return replace(thread, path=sanitise_line(thread.path), hunk=strip_invisible(thread.hunk), posts=posts)
