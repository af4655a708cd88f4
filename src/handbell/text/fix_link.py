"""The link after a finding that opens it as a task in Claude Code."""

import re
from urllib.parse import quote

from handbell.domain.ledger import Finding

TASK_LIMIT = 600  # characters, so that the address stays short enough for a browser

_LINK = re.compile(r"\[[^][]*\]\(https://claude\.ai/code\?[^\s)]*\)")


def with_fix_link(finding: Finding, repository: str, number: int) -> str:
    task = f"In pull request #{number}, fix {finding.place}: {finding.body}"[:TASK_LIMIT]
    link = f"[Fix this](https://claude.ai/code?q={quote(task, safe='')}&repo={repository})"
    return finding.body if _LINK.search(finding.body) else f"{finding.body}\n\n{link}"


def without_fix_links(text: str) -> str:
    """For the agent, which would otherwise read each finding twice, and imitate the link."""
    return _LINK.sub("", text)
