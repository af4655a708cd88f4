"""What the prompt shows of the repository: a short listing, and a small diff."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate

from handbell.claude.instructions import is_instructions
from handbell.claude.rules import Rule
from handbell.domain.policy import ToolPolicy
from handbell.policy.writes import protected_by
from handbell.text.invisible import strip_invisible
from handbell.text.sanitise import sanitise_line
from handbell.trusted.revision import Trusted

CHARACTER_LIMIT = 20_000
LISTING_LIMIT = 1_200  # characters
LINE_LIMIT = 300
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
    left_out: dict[str, None] = {}
    for folder in sorted(folders, key=lambda folder: (folder.startswith("."), folder.count("/"))):
        names = [name for name in folders[folder][:NAMES_IN_FOLDER] if not is_denied(folder + name)]
        if not names:
            continue
        line = _line(f"{folder or './'}:", names, len(folders[folder]))
        if sum(map(len, lines)) + len(line) <= LISTING_LIMIT:
            lines.append(line)
        else:
            left_out[folder.partition("/")[0] + "/"] = None
    return [*lines, _line("Not all is listed of", list(left_out), len(left_out))] if left_out else lines


def _line(heading: str, names: list[str], total: int) -> str:
    """With as many names as fit, so that one folder cannot take the room of all."""
    fitting = sum(length <= LINE_LIMIT for length in accumulate(len(name) + 1 for name in names))
    return sanitise_line(" ".join([heading, *names[:fitting], f"[{total - fitting} more]" if total > fitting else ""]))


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
