"""Rewrites one file, and reads the result back to prove that nothing else in it has changed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import unified_diff
from functools import reduce
from io import StringIO
from itertools import product
from operator import getitem
from pathlib import Path

import yaml

from handbell.cli.action_name import PLACEHOLDER, base_action, is_pinned
from handbell.cli.checking.step_report import StepReport
from handbell.cli.console import shown_path
from handbell.cli.diagnostics import Diagnostic, finding
from handbell.cli.migration.splices import Entries, Splice, rename, replace_text, spliced
from handbell.cli.retired_inputs import Translation, Undecidable, words_of
from handbell.cli.workflows import Step, all_steps
from handbell.cli.yaml_nodes import Document, Value
from handbell.domain.errors import Problem

# As people, Dependabot, Renovate, pinact and ratchet write it.
_VERSION_COMMENT = re.compile(
    r"#\s*(?:renovate:\s*)?(?:tag=|pin\s?@|ratchet:\S+@|anthropics/\S+@|@)?"
    r"(?:(?:v\d|\d+\.\d)[\w.-]*|(?:beta|main)\b(?!\s+\w))\s*"
)
_PLACEHOLDERS = (PLACEHOLDER, base_action(PLACEHOLDER))
_GITHUB = "https://github.com/"


class _StepChange(Translation):
    def __init__(self, step: Step, action: str) -> None:
        super().__init__(step)
        self.uses = _new_uses(step, action)
        self.splices = list(_splices(self))


class Migration:
    def __init__(self, before: Document, root: Path, action: str) -> None:
        changes, refusals = [], {}
        for step in (step for step in all_steps(before, root) if step.action != "other"):
            try:
                changes.append(_StepChange(step, action))
            except Undecidable as refusal:
                refusals[step.path] = refusal.diagnostic
        after = replace(before, text=spliced(before.text, (one for change in changes for one in change.splices)))
        if after != before and not _reads_as_intended(before, after, changes, root):
            refusals |= {change.step.path: finding("shared_anchor") for change in changes if change.splices}
            after, changes = before, [change for change in changes if not change.splices]
        self.before, self.after = before, after
        self.changed_steps = sum(bool(change.splices) for change in changes)
        self.left_steps = len(refusals)  # those that still run the reference action
        self.has_placeholder = any(change.uses.removeprefix(_GITHUB) in _PLACEHOLDERS for change in changes)
        now = {step.path: step for step in all_steps(after, root)}  # for the new lines
        self.diagnostics = [now[path].locate(finding("left_as_it_is", why=why)) for path, why in refusals.items()]
        for change in changes:
            step = now[change.step.path]
            step.action, step.is_base = "handbell", change.step.is_base  # whatever its new name
            self.diagnostics += map(step.locate, _left_to_do(change, step))

    def diff(self) -> list[str]:
        name = shown_path(self.before.file)
        before, after = (StringIO(each.text, newline="").readlines() for each in (self.before, self.after))
        return [line.rstrip("\r\n") for line in unified_diff(before, after, f"a/{name}", f"b/{name}")]


def _new_uses(step: Step, action: str) -> str:
    if step.action == "handbell" and step.uses.removeprefix(_GITHUB) not in _PLACEHOLDERS:
        return step.uses
    if step.uses.startswith(_GITHUB) and not action.startswith(("./", "https://", "http://")):
        action = _GITHUB + action  # without it, Gitea may look for the action on another server
    return base_action(action) if step.is_base else action


def _splices(change: _StepChange) -> Iterator[Splice]:
    step, uses = change.step, change.step.node["uses"]
    if change.uses != step.uses:
        yield replace_text(uses, change.uses)
        if (comment := uses.comment) and _VERSION_COMMENT.search(comment[0]):
            yield Splice(*comment.span(), _without_version(comment[0]))
    if step.inputs and not change.inputs():  # GitHub refuses an empty `with`
        yield from Entries(step.node).remove([step.node["with"]])
    elif step.inputs:
        yield from _input_splices(step, change)


def _without_version(comment: str) -> str:
    """The old action's version would be a false statement about the new one."""
    space, _, text = comment.partition("#")
    remark = _VERSION_COMMENT.sub("", f"#{text}", count=1).lstrip("-:,; ")
    return remark and space + (remark if remark.startswith("#") else f"# {remark}")


def _input_splices(step: Step, translation: Translation) -> Iterator[Splice]:
    editor = Entries(step.node["with"])
    entries = {name.lower(): entry for name, entry in step.node["with"].entries.items()}
    yield from (rename(entries[old], new) for old, new in translation.renamed.items())
    yield from (editor.prepend(entries[n], n, text) for n, text in translation.added.items() if n in entries)
    removed = [entry for name, entry in entries.items() if name in translation.removed]
    new = {name: text for name, text in sorted(translation.added.items()) if name not in entries}
    if new and not removed:
        yield editor.insert(entries[next(iter(translation.renamed))], new)
    yield from editor.merge(removed, new) if new and removed else editor.remove(removed)


def _reads_as_intended(before: Document, after: Document, changes: Sequence[_StepChange], root: Path) -> bool:
    """Each changed step has its new `uses` and inputs, and all the rest of the file has the value that it had."""
    try:
        now = {step.path: step for step in all_steps(after, root)}
        data = [yaml.load(document.text, yaml.CBaseLoader) for document in (before, after)]
        for change in changes:
            step, new_flags = now[change.step.path], "claude_args" in change.added
            intended = _meaning(change.inputs(), new_flags)
            if (step.uses, _meaning(step.inputs, new_flags)) != (change.uses, intended):
                return False
            for document, key in product(data, ("uses", "with")):
                reduce(getitem, step.path, document).pop(key, None)
    except (Problem, yaml.YAMLError, LookupError):
        return False
    return bool(data[0] == data[1])


def _meaning(inputs: Mapping[str, Value], new_flags: bool) -> dict[str, object]:
    """A folded block joins new flags with spaces, which mean the same as line ends."""
    return {
        name: words_of(value.text) if new_flags and name == "claude_args" else value.text.strip()
        for name, value in inputs.items()
    }


def _left_to_do(change: _StepChange, step: Step) -> Iterator[Diagnostic]:
    """What the rewrite could not decide, and what `check` expects to break."""
    yield from change.notes
    if is_pinned(change.step.uses) and not is_pinned(change.uses):
        yield finding("no_longer_pinned")
    if change.uses.startswith("./") and step.job and not step.checkouts:
        yield finding("local_action_without_checkout", uses=change.uses)
    found = StepReport(step).diagnostics
    yield from (one for one in found if one.level == "error" or one.rank in ("breaks", "prompt", "untried"))
