"""The step summary's parts as Markdown: the report on a run, its transcript, and the titles of withheld writes."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from handbell.claude.calls import Activity
from handbell.claude.messages import KnownMessage, ResultMessage, assistant_messages, known_messages, tool_results
from handbell.domain.ledger import Withheld
from handbell.domain.outcome import Outcome
from handbell.report import figures
from handbell.report.analysis import Analysis
from handbell.report.figures import find_patterns, rounded
from handbell.text.marker import strip_markers
from handbell.text.templating import code, fenced, render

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
MAX_TOOL_CHARACTERS = 3_000  # of a call's arguments, and of its result
MAX_TEXT_CHARACTERS = 20_000
MAX_TRANSCRIPT_BYTES = 500_000  # GitHub drops a step's whole summary at 1 MiB
_REPOSITORY = r"(?:/repos/[^/]+/[^/]+/)?"
_TITLES = {
    rf"POST {_REPOSITORY}issues/(\d+)/comments": r"A comment on #\1",
    rf"POST {_REPOSITORY}pulls/(\d+)/comments": r"A comment on a line of #\1",
    rf"POST {_REPOSITORY}pulls/(\d+)/comments/\d+/replies": r"A reply in a review thread of #\1",
    rf"POST {_REPOSITORY}pulls/(\d+)/reviews": r"A review of #\1",
    rf"POST {_REPOSITORY}pulls|GraphQL createPullRequest": "A new pull request",
    rf"POST {_REPOSITORY}issues|GraphQL createIssue": "A new issue",
    rf"PATCH {_REPOSITORY}(?:pulls|issues)/(\d+)": r"An update of #\1",
    rf"PATCH {_REPOSITORY}(?:pulls|issues)/comments/\d+": "An update of an earlier comment",
    rf"DELETE {_REPOSITORY}(?:pulls|issues)/comments/\d+": "The removal of an earlier comment",
    r"GraphQL addComment": "A comment",
    r"GraphQL addPullRequestReview": "A review",
    r"GraphQL (?:resolve_thread|resolveReviewThread)": "Resolving a review thread",
    r"git push: (\w+) to refs/heads/([\w./-]+) in .*": r"A push of \1 to `\2`",
    r"A commit to ([\w./-]+)": r"A commit to `\1`",
}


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


def render_transcript(messages: Iterable[Mapping[str, Any]]) -> str:
    """The messages must be redacted already: a secret that is cut in two here would no longer be recognised."""
    known = list(known_messages(messages))
    answer = next((result.result for result in reversed(known) if isinstance(result, ResultMessage)), "")
    entries, room = [], MAX_TRANSCRIPT_BYTES
    for entry in _entries(known, answer):
        room -= len(entry.encode(errors="replace")) + len("\n\n")
        if room < 0:
            break
        entries.append(entry)
    return render("report/transcript.md", entries=entries, is_cut=room < 0, answer=answer and _quoted(answer))


def _entries(messages: Sequence[KnownMessage], answer: str) -> Iterator[str]:
    results, last_turn = tool_results(messages), -1
    for turn, chat in assistant_messages(messages):
        if turn > last_turn and chat.is_from_model:
            last_turn = turn
            yield f"**Turn {turn + 1}** · {rounded(chat.message.usage.input)} tokens in"
        for block in chat.message.content:
            if block.type == "tool_use":
                arguments = json.dumps(block.input, indent=2, ensure_ascii=False)
                call = {"tool": block.name[:128], "arguments": arguments, "result": results.get(block.id)}
                yield render("report/call.md", **call, by_subagent=chat.parent_tool_use_id, cut=_cut)
            elif block.text.strip():
                yield "The answer, below." if block.text == answer else _quoted(block.text)


def _quoted(text: str) -> str:
    """A quote ends any Markdown within it. It does not end HTML, so text that may hold some is shown as code."""
    text = _cut(text, MAX_TEXT_CHARACTERS)
    return fenced(text) if "<" in text or "![" in text else "\n".join(f"> {line}" for line in text.splitlines())


def _cut(text: str, limit: int = MAX_TOOL_CHARACTERS) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n… {len(text) - limit:,} more characters"


def titled(writes: Iterable[Withheld]) -> list[tuple[str, str]]:
    """Titles and texts. A repeated write is shown once: the agent may retry a push that it does not see arrive."""
    return [(_title(write.what), strip_markers(write.text).rstrip()) for write in dict.fromkeys(writes)]


def _title(what: str) -> str:
    for pattern, title in _TITLES.items():
        if match := re.fullmatch(pattern, what):
            return match.expand(title)
    return code(what)
