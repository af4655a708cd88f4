"""What a run is asked to do."""

from dataclasses import dataclass, field
from pathlib import Path

from handbell.claude.args import ClaudeArgs
from handbell.domain.event import Event
from handbell.domain.inputs import Inputs
from handbell.domain.job import Job
from handbell.events.mode import Mode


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
    def is_by_writer(self) -> bool:
        """Whether a person with write access asked."""
        return bool(self.mode.asker) and not (self.untrusted_actor or self.event.actor.is_bot)

    @property
    def is_summary(self) -> bool:
        """Whether the result is a report that the job's next run replaces, and not an answer to a person."""
        return self.event.post is None and (self.mode.trigger is None or self.event.is_routine)

    def may_skip(self, job: Job) -> bool:
        return self.inputs.skip_unchanged and self.is_summary and self.event.is_routine and job.is_first_attempt
