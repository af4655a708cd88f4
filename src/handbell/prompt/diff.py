"""Which parts of a small diff the prompt shows."""

import re
from collections.abc import Mapping

from handbell.claude.instructions import is_instructions
from handbell.claude.rules import Rule
from handbell.domain.policy import ToolPolicy
from handbell.policy.protected import protected_by
from handbell.text.invisible import strip_invisible
from handbell.trusted.revision import Trusted

CHARACTER_LIMIT = 20_000
_ANCHOR = re.compile(r"^(~?/+|(\.\.?/)+)")


def shown_diff(diff: Mapping[str, str], trusted: Trusted, tools: ToolPolicy) -> dict[str, str]:
    """Without the files that the agent may not read, and those that are written to instruct it."""
    denials = [rule for rule in map(Rule.parse, tools.rules_that("deny", "ask")) if rule.tool == "Read"]
    # A rule is taken to match at any depth, whatever it is anchored to: too little is shown, never too much.
    patterns = [f"**/{_ANCHOR.sub('', rule.scope or '*') or '*'}" for rule in denials]
    is_denied = protected_by("\n".join(patterns))
    configuration = {*trusted.differences, *(each.path for each in trusted.instructions.supplied)}
    shown = {
        path: _visible(hunks)
        for path, hunks in diff.items()
        if not (is_instructions(path) or path in configuration or is_denied((trusted.root / path).as_posix()))
    }
    return shown if sum(map(len, shown.values())) <= CHARACTER_LIMIT else {}


def _visible(hunks: str) -> str:
    """Invisible characters can carry orders for a model, and can also be the very fault that a review is to find."""
    lines = hunks.replace("\r\n", "\n").removesuffix("\n").split("\n")
    return "\n".join(
        line if (clean := strip_invisible(line)) == line else f"{clean} [invisible characters left out]"
        for line in lines
    )
