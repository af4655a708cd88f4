"""What a run is asked to do, and in which of the two modes. Whatever depends on the mode is asked of the mode."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from handbell.claude.args import ClaudeArgs
from handbell.domain.errors import Skip
from handbell.domain.inputs import Inputs
from handbell.domain.job import Job, Platform
from handbell.domain.plan import Branch
from handbell.domain.policy import PushPolicy
from handbell.domain.thread import Account, Event, Subject
from handbell.events.trigger import Trigger, find_trigger
from handbell.text.sanitise import sanitise

_COMMAND = re.compile(r"/([\w:.-]+)(?:\s|$)")


@dataclass(frozen=True)
class Mode(ABC):
    name: ClassVar[str]
    has_tracking_comment: ClassVar[bool]
    has_working_branch: ClassVar[bool]
    gives_context: ClassVar[bool]  # the thread, its images, and what earlier steps left in the temporary folders
    gives_tools: ClassVar[bool]  # for editing, committing and commenting, without a rule

    why: str
    trigger: Trigger | None  # set when someone asked
    task: str  # the workflow's prompt

    @property
    def asker(self) -> Account | None:
        """The person to credit and to notify."""
        return self.trigger.author if self.trigger and not self.trigger.author.is_bot else None

    @property
    def command_line(self) -> str:
        """The slash command to run, with its arguments, if the task is one."""
        return self.task if command_name(self.task) else ""

    def needs_thread(self, subject: Subject) -> bool:
        """A pull request's is read in every mode, for its head and its earlier reviews."""
        return self.gives_context or subject.is_pull

    @abstractmethod
    def push_policy(self, branch: Branch | None, default_branch: str) -> PushPolicy: ...


class TagMode(Mode):
    """The thread as context, a tracking comment and a working branch."""

    name = "tag"
    has_tracking_comment = has_working_branch = gives_context = gives_tools = True

    @property
    def command_line(self) -> str:
        if self.trigger and command_name(self.trigger.words):
            return sanitise(self.trigger.words).strip()
        return super().command_line

    def push_policy(self, branch: Branch | None, default_branch: str) -> PushPolicy:
        assert branch
        return PushPolicy(scope="working_branch", working_branch=branch.name, default_branch=default_branch)


class AgentMode(Mode):
    """The workflow's prompt as given, in the checkout as it is."""

    name = "agent"
    has_tracking_comment = has_working_branch = gives_context = gives_tools = False

    def push_policy(self, branch: Branch | None, default_branch: str) -> PushPolicy:
        return PushPolicy(scope="any_branch", default_branch=default_branch)


def choose_mode(event: Event, inputs: Inputs) -> Mode:
    trigger = find_trigger(event, inputs)
    if not inputs.prompt:
        if trigger is None:
            raise Skip("no_trigger", "Nothing in this event asks for the agent, and there is no `prompt`.")
        return TagMode(trigger.description, trigger, "")
    if inputs.track_progress and event.subject:
        return TagMode("`prompt` with `track_progress`", trigger, inputs.prompt)
    return AgentMode("`prompt`", trigger, inputs.prompt)


def unused_inputs(mode: Mode, event: Event, inputs: Inputs, platform: Platform) -> dict[str, str]:
    """Warnings for what the workflow asks and this event or mode cannot give, each with its input."""
    warnings = {}
    if event.subject is None:
        asked = [name for name in ("track_progress", "use_sticky_comment") if getattr(inputs, name)]
        for name in asked:
            warnings[f"`{name}` has no effect: a `{event.name}` event has no issue or pull request."] = name
    if inputs.create_pull_request != "false" and not mode.has_working_branch:
        command = "gh api" if "graphql" in platform.lacks else "gh pr create"
        warning = f"`create_pull_request` has no effect in agent mode. Allow `Bash({command}:*)` instead."
        warnings[warning] = "create_pull_request"
    if inputs.issue_number and not inputs.prompt:
        warnings["`issue_number` has no effect without a `prompt`."] = "issue_number"
    if inputs.skip_unchanged and not inputs.prompt:
        warning = "`skip_unchanged` has no effect without a `prompt`: what a person asks is never skipped."
        warnings[warning] = "skip_unchanged"
    if "*" in inputs.allowed_bots:
        warnings["`allowed_bots: '*'` lets anyone's app start a run. Name the bots that you trust."] = "allowed_bots"
    return warnings


def command_name(text: str) -> str:
    """`review` for `/review 12`, and nothing for a text that is no slash command."""
    match = _COMMAND.match(text)
    return match[1] if match else ""


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What the asker chose with `/plan`, `/model` and `/effort`."""

    plans_only: bool = False
    model: str = ""
    effort: str = ""
    were_ignored: bool = False  # a model or an effort was asked for by someone who may not choose


@dataclass(frozen=True, kw_only=True)
class Request:
    """An event that asks for the agent, from someone who is allowed to ask."""

    inputs: Inputs
    event: Event
    mode: Mode
    args: ClaudeArgs = field(default_factory=ClaudeArgs)
    claude: Path = Path()
    directory: Path = Path()  # where the agent starts
    root: Path | None = None  # of the checkout, if there is one
    is_base_action: bool = False
    untrusted_actor: bool = False  # let in without write access
    choices: Choices = field(default_factory=Choices)  # set once the repository's own commands have been read

    @property
    def subject(self) -> Subject | None:
        return self.event.subject

    @property
    def is_by_writer(self) -> bool:
        """Whether a person with write access asked."""
        return bool(self.mode.asker) and not (self.untrusted_actor or self.event.actor.is_bot)

    @property
    def is_summary(self) -> bool:
        """Whether the result is a report that the job's next run replaces, and not an answer to a person."""
        return self.event.post is None and (self.mode.trigger is None or self.event.is_routine)

    def may_skip(self, job: Job) -> bool:
        return self.inputs.skip_unchanged and self.is_summary and self.event.is_routine and job.is_first_attempt
