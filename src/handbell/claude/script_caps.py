"""`CLAUDE_CODE_SCRIPT_CAPS`. Claude Code heeds it only with its own scrubbing, which is off here, so handbell does."""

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
