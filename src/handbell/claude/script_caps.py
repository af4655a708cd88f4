"""`CLAUDE_CODE_SCRIPT_CAPS`. Claude Code heeds it only with its own scrubbing, which is off here, so handbell does."""

from collections import Counter
from collections.abc import Mapping

from handbell.claude.documents import parse_object
from handbell.domain.errors import Problem

VARIABLE = "CLAUDE_CODE_SCRIPT_CAPS"


def parse_caps(text: str) -> dict[str, int]:
    caps = parse_object(text, f"`{VARIABLE}`")
    for script, calls in caps.items():
        if not script.strip() or type(calls) is not int or calls < 0:
            raise Problem(
                f"`{VARIABLE}` gives {script!r} the limit {calls!r}.",
                'Map each script\'s name to a whole number of calls, as in `{"label.sh": 2}`.',
            )
    return caps


class Allowance:
    """Counts each time that a script's name stands in a command."""

    def __init__(self, caps: Mapping[str, int]) -> None:
        self._left = Counter(caps)

    def spend(self, command: str) -> str:
        """Returns the script that the command would run too often, if any. Such a command costs nothing."""
        wanted = {script: command.count(script) for script in self._left}
        if spent := next((script for script, calls in wanted.items() if calls > self._left[script]), ""):
            return spent
        self._left.subtract(wanted)
        return ""
