"""What a delivery has achieved so far."""

from dataclasses import dataclass, field

from handbell.delivery.work import Delivered


@dataclass
class Receipt:
    """Filled in as git and GitHub confirm each part. The comment, the summary and the outputs are made from it."""

    delivered: Delivered | None = None
    patch: str = ""  # the work that is on no branch; in a dry run, all of it
    only_in_checkout: bool = False  # neither a branch nor the patch holds the work
    review_url: str = ""
    pull_request_url: str = ""
    comment_url: str = ""
    has_commented: bool = False
    unposted: str = ""  # the answer, while a comment is owed for it
    notes: list[str] = field(default_factory=list)
