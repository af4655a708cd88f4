"""The report on a run, as Markdown for the step summary."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from handbell.claude.calls import Activity
from handbell.domain.outcome import Outcome
from handbell.report import figures
from handbell.report.analysis import Analysis
from handbell.report.display import render_transcript
from handbell.report.patterns import find_patterns
from handbell.text.templating import render

MAX_SENTENCE_CHARACTERS = 1_000

_BAR_WIDTH = 24
_STRIP_WIDTH = 40
_SQUARES = {
    Activity.READ: "🟦",
    Activity.RUN: "🟨",
    Activity.EDIT: "🟩",
    Activity.SUBAGENT: "🟪",
    Activity.DENIED: "🟥",
    Activity.REPLY: "⬜",
}
_CODE_OR_MARKUP = re.compile(r"(?<!`)`[^`]+`(?!`)|(?P<markup>[\\<`]|(?<=!)\[|^[#>~\[])")


def render_report(
    analysis: Analysis,
    *,
    outcome: Outcome | None,
    mode: str,
    why: str,
    warnings: Sequence[str],
    messages_to_show: Sequence[Mapping[str, Any]] = (),
) -> str:
    """Holds no file content and no command's arguments, unless they are in `messages_to_show`."""
    turns_per_cell = figures.scale(analysis.turns, _STRIP_WIDTH)
    report = render(
        "report/summary.md",
        run=analysis,
        ending=outcome.ending if outcome else analysis.ending or "unfinished",
        explanation=[_sentence(text) for text in (outcome.cause, outcome.remedy) if text] if outcome else [],
        mode=mode,
        why=_sentence(why),
        headline=figures.headline(analysis),
        strip=figures.strip(analysis, turns_per_cell),
        turns_per_cell=turns_per_cell,
        squares=_SQUARES,
        bars=list(figures.bars(analysis, _BAR_WIDTH)),
        denials=Counter(analysis.denials).most_common(),
        patterns=find_patterns(analysis),
        warnings=[_sentence(warning) for warning in dict.fromkeys(warnings)],
        most=figures.MAX_ROWS,
        transcript=render_transcript(messages_to_show) if messages_to_show else "",
    )
    return report.encode(errors="replace").decode()  # JSON can carry half a surrogate pair; a file cannot


def _sentence(text: str) -> str:
    """One line that can hide nothing and start no block. Little is escaped, so that a secret stays recognisable."""
    line = " ".join(text.split())
    if len(line) > MAX_SENTENCE_CHARACTERS:
        line = line[:MAX_SENTENCE_CHARACTERS].rpartition(" ")[0] + " …"  # at a space, so as to halve no secret
    return _CODE_OR_MARKUP.sub(lambda match: f"\\{match[0]}" if match["markup"] else match[0], line)
