"""Agent mode: the workflow's prompt as given, in the checkout as it is."""

from dataclasses import dataclass
from typing import ClassVar

from handbell.domain.plan import Branch, Prompt
from handbell.domain.policy import PushPolicy
from handbell.events.trigger import Trigger
from handbell.modes.mode import command_name
from handbell.prompt.briefing import Briefing
from handbell.prompt.compose import agent_prompt


@dataclass(frozen=True)
class AgentMode:
    name: ClassVar[str] = "agent"
    comments: ClassVar[bool] = False

    why: str
    trigger: Trigger | None
    task: str

    @property
    def command_line(self) -> str:
        return self.task if command_name(self.task) else ""

    def prompt(self, briefing: Briefing) -> Prompt:
        return agent_prompt(briefing, self.command_line)

    def push_policy(self, branch: Branch | None, default_branch: str) -> PushPolicy:
        return PushPolicy(scope="any_branch", default_branch=default_branch)
