"""Tag mode: the thread as context, a tracking comment and a working branch."""

from dataclasses import dataclass
from typing import ClassVar

from handbell.domain.plan import Branch, Prompt
from handbell.domain.policy import PushPolicy
from handbell.events.trigger import Trigger
from handbell.modes.mode import command_name
from handbell.prompt.briefing import Briefing
from handbell.prompt.compose import tag_prompt
from handbell.text.sanitise import sanitise


@dataclass(frozen=True)
class TagMode:
    name: ClassVar[str] = "tag"
    comments: ClassVar[bool] = True

    why: str
    trigger: Trigger | None
    task: str  # the workflow's prompt, with track_progress

    @property
    def command_line(self) -> str:
        if self.trigger and command_name(self.trigger.words):
            return sanitise(self.trigger.words).strip()
        return self.task if command_name(self.task) else ""

    def prompt(self, briefing: Briefing) -> Prompt:
        return tag_prompt(briefing, self.trigger, self.command_line)

    def push_policy(self, branch: Branch | None, default_branch: str) -> PushPolicy:
        assert branch
        return PushPolicy(scope="working_branch", working_branch=branch.name, default_branch=default_branch)
