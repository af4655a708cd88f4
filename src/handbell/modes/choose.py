"""Which mode an event gets, if any."""

from handbell.domain.errors import Skip
from handbell.domain.event import Event
from handbell.domain.inputs import Inputs
from handbell.events.trigger import find_trigger
from handbell.modes.agent import AgentMode
from handbell.modes.mode import Mode
from handbell.modes.tag import TagMode


def choose_mode(event: Event, inputs: Inputs) -> Mode:
    trigger = find_trigger(event, inputs)
    if not inputs.prompt:
        if trigger is None:
            raise Skip("no_trigger", "Nothing in this event asks for the agent, and there is no `prompt`.")
        return TagMode(trigger.description, trigger, "")
    if inputs.track_progress and event.subject:
        return TagMode("`prompt` with `track_progress`", trigger, inputs.prompt)
    return AgentMode("`prompt`", trigger, inputs.prompt)


def unused_inputs(mode: Mode, event: Event, inputs: Inputs) -> list[str]:
    """Warnings for what the workflow asks and this event or mode cannot give."""
    warnings = []
    if event.subject is None:
        asked = [name for name in ("track_progress", "use_sticky_comment") if getattr(inputs, name)]
        warnings += [f"`{name}` has no effect: a `{event.name}` event has no issue or pull request." for name in asked]
    if inputs.create_pull_request != "false" and not mode.comments:
        warnings.append("`create_pull_request` has no effect in agent mode. Allow `Bash(gh pr create:*)` instead.")
    if "*" in inputs.allowed_bots:
        warnings.append("`allowed_bots: '*'` lets anyone's app start a run. Name the bots that you trust.")
    return warnings
