"""What a run needs to know of its mode."""

import re
from typing import ClassVar, Protocol

from handbell.domain.plan import Branch, Prompt
from handbell.domain.policy import PushPolicy
from handbell.events.trigger import Trigger
from handbell.prompt.briefing import Briefing

_COMMAND = re.compile(r"/([\w:.-]+)(?:\s|$)")


class Mode(Protocol):
    name: ClassVar[str]
    comments: ClassVar[bool]  # it has a tracking comment, a working branch and the tools for both

    @property
    def why(self) -> str: ...

    @property
    def trigger(self) -> Trigger | None:
        """Set when a person asked."""

    @property
    def command_line(self) -> str:
        """The slash command to run, with its arguments, if the task is one."""

    def prompt(self, briefing: Briefing) -> Prompt: ...

    def push_policy(self, branch: Branch | None, default_branch: str) -> PushPolicy: ...


def command_name(text: str) -> str:
    """`review` for `/review 12`, and nothing for a text that is no slash command."""
    match = _COMMAND.match(text)
    return match[1] if match else ""
