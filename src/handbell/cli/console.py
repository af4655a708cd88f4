"""The two streams of the command line. What is printed is text: never rich's markup, never a terminal's escapes."""

import re
import secrets
from collections.abc import Iterable
from pathlib import Path
from textwrap import wrap

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from handbell.text.templating import render

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MARK = secrets.token_hex(8)  # stands around the name of a style in a rendered template; no user's text can hold it
_NARROWEST_COLUMN = 30


class _TextConsole(Console):
    def __init__(self, *, stderr: bool) -> None:
        super().__init__(stderr=stderr, markup=False, emoji=False, highlight=False)

    def say(self, text: Text | str, style: str | None = None) -> None:
        """A message: wrapped between words on a terminal, and left on one line for `grep`."""
        self.print(text, style=style, soft_wrap=not self.is_terminal)

    def print_parts(self, parts: Iterable[tuple[str, str]]) -> None:
        """Texts with their styles, as they are. It takes a fraction of the time that laying them out would."""
        self.print(Segments(Segment(text, Style.parse(style)) for text, style in parts), crop=False)

    def show(self, template: str, /, **values: object) -> None:
        """Prints one of cli/templates/, which may call `style(name, text)`, `columns(rows)` and `path(file)`."""
        text = render(f"cli/{template}", style=_styled, columns=self._columns, path=shown_path, **values)
        pieces = ["", *text.split(_MARK)]
        parts = list(zip(pieces[1::2], pieces[::2], strict=True))
        if self.is_terminal:
            self.print(Text.assemble(*parts))
        else:
            self.print_parts([*parts, ("\n", "")])

    def _columns(self, rows: str) -> str:
        """Each row is a label, a tab and a text. Where the texts would be too narrow, each goes under its label."""
        cells = [row.rpartition("\t") for row in rows.splitlines()]
        indent = max((len(label) for label, _, _ in cells), default=0) + 6
        is_stacked = self.width - indent < _NARROWEST_COLUMN
        margin = " " * (6 if is_stacked else indent)
        shown = ""
        for label, _, text in cells:
            lines = wrap(text, max(self.width - len(margin), 1), break_long_words=False, break_on_hyphens=False)
            lead = f"    {label}\n{margin}" if is_stacked else f"    {label}".ljust(indent)
            shown += _styled("dim", lead) + f"\n{margin}".join(lines) + "\n"
        return shown

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else segment._replace(text=_CONTROL.sub("", segment.text))


def _styled(style: str, text: str) -> str:
    return f"{_MARK}{style}{_MARK}{text}{_MARK}{_MARK}"


def shown_path(file: Path) -> str:
    return (file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file).as_posix()


out = _TextConsole(stderr=False)
err = _TextConsole(stderr=True)
