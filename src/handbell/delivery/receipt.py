"""What a delivery has achieved so far."""

from dataclasses import dataclass, field

from handbell.work.unsaved import SavedWork


@dataclass
class Receipt(SavedWork):
    """Filled in as git and the forge confirm each part. The comment, the summary and the outputs are made from it."""

    has_changes: bool = False  # that are not pushed; looked for only if a resolution or a warning depends on it
    branch_name: str = ""  # the output
    review_url: str = ""
    work_title: str = ""
    closes: list[str] = field(default_factory=list)  # other issues, by a keyword in a commit message
    evidence: str = ""  # what was checked, in a line or two
    pull_request_url: str = ""
    comment_url: str = ""
    has_commented: bool = False
    unposted: str = ""  # the answer, while a comment is owed for it
    failure_output: str = ""  # the end of what a check printed, if it did not pass
    obstacles: str = ""  # Markdown: the commands and hosts that the agent was kept from
