"""What the prompt shows of the repository: a short listing, and a small diff."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from handbell.claude.instructions import is_instructions
from handbell.claude.rules import Rule
from handbell.domain.policy import ToolPolicy
from handbell.policy.writes import protected_by
from handbell.text.invisible import strip_invisible
from handbell.text.sanitise import sanitise_line
from handbell.trusted.revision import Trusted

CHARACTER_LIMIT = 20_000
LISTING_LIMIT = 1_200  # characters
NAMES_IN_FOLDER = 25
_ANCHOR = re.compile(r"^(~?/+|(\.\.?/)+)")


def shown_diff(diff: Mapping[str, str], trusted: Trusted, tools: ToolPolicy) -> dict[str, str]:
    """Without the files that the agent may not read, and those that are written to instruct it."""
    is_denied = _denied_to_read(trusted, tools)
    configuration = {*trusted.differences, *(each.path for each in trusted.instructions.supplied)}
    shown = {
        path: _visible(hunks)
        for path, hunks in diff.items()
        if not (is_instructions(path) or path in configuration or is_denied(path))
    }
    return shown if sum(map(len, shown.values())) <= CHARACTER_LIMIT else {}


def listing(paths: Iterable[str], trusted: Trusted, tools: ToolPolicy) -> list[str]:
    """A line for each folder, from the top down while there is room. Hidden folders come last."""
    is_denied, folders = _denied_to_read(trusted, tools), defaultdict[str, list[str]](list)
    for path in paths:
        folder, slash, name = path.rpartition("/")
        folders[folder + slash].append(name)
    lines: list[str] = []
    room = LISTING_LIMIT
    for folder in sorted(folders, key=lambda folder: (folder.startswith("."), folder.count("/"))):
        names = [name for name in folders[folder][:NAMES_IN_FOLDER] if not is_denied(folder + name)]
        more = len(folders[folder]) - len(names)
        line = sanitise_line(" ".join([f"{folder or './'}:", *names, f"[{more} more]" if more else ""]))
        if (room := room - len(line)) < 0:
            return [*lines, "[more folders]"]
        lines += [line] if names else []
    return lines


def _denied_to_read(trusted: Trusted, tools: ToolPolicy) -> Callable[[str], bool]:
    denials = [rule for rule in map(Rule.parse, tools.rules_that("deny", "ask")) if rule.tool == "Read"]
    # A rule is taken to match at any depth, whatever it is anchored to: too little is shown, never too much.
    matches = protected_by("\n".join(f"**/{_ANCHOR.sub('', rule.scope or '*') or '*'}" for rule in denials))
    return lambda path: matches((trusted.root / path).as_posix())


def _visible(hunks: str) -> str:
    """Invisible characters can carry orders for a model, and can also be the very fault that a review is to find."""
    lines = hunks.replace("\r\n", "\n").removesuffix("\n").split("\n")
    return "\n".join(
        line if (clean := strip_invisible(line)) == line else f"{clean} [invisible characters left out]"
        for line in lines
    )
