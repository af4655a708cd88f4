"""Prompts and comments are Jinja templates, kept in a `templates` folder beside the code that fills them."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2

NAMES_SHOWN = 20
_PACKAGE = Path(__file__).parents[1]
# Python's stand-ins for the bytes of a file name that is not UTF-8. No text that holds one can be sent.
_UNDECODED = {0xDC00 + byte: f"\\{byte:o}" for byte in range(0x80, 0x100)}


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest}s" if minutes else f"{rest}s"


def _backticks(text: str, at_least: int) -> str:
    ticks = "`" * at_least
    while ticks in text:
        ticks *= 2
    return ticks


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that nothing in `text` can close."""
    ticks = _backticks(text, 3)
    body = text.removesuffix("\n")
    return f"{ticks}{language}\n{body}\n{ticks}"


def code(text: str) -> str:
    """A Markdown code span that nothing in `text` can close."""
    line = " ".join(str(text).translate(_UNDECODED).splitlines())
    ticks = _backticks(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def names(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - NAMES_SHOWN:,} more" if len(paths) > NAMES_SHOWN else ""
    return ", ".join(map(code, paths[:NAMES_SHOWN])) + more


@cache
def environment() -> "jinja2.Environment":
    """Reads all templates at once, so that none is read after the agent could have changed it."""
    import jinja2  # slow to load, and the first requests to the forge do not need it

    sources = {
        f"{path.parent.parent.name}/{path.name.removesuffix('.jinja')}": path.read_text(encoding="utf-8")
        for path in _PACKAGE.glob("*/templates/*.jinja")
    }
    jinja = jinja2.Environment(
        loader=jinja2.DictLoader(sources), undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    jinja.filters.update(plural=plural, duration=duration, fenced=fenced, code=code, names=names)
    return jinja


def compile_templates(*packages: str) -> None:
    for name in environment().list_templates(filter_func=lambda name: name.partition("/")[0] in packages):
        environment().get_template(name)


def render(template: str, /, **values: object) -> str:
    """Fills a template: `prompt/tag.md` is `prompt/templates/tag.md.jinja`."""
    return environment().get_template(template).render(values).strip()
