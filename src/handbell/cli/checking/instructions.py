"""The parts of a prompt that tell the agent to do something, as far as English wording shows it."""

import re
from collections.abc import Iterator

from handbell.cli.checking.step_config import StepConfig

_NEGATION = re.compile(
    r"\b(not|never|no|cannot|avoid|forbidden|prohibited|disallowed)\b|n['’]t\b",  # noqa: RUF001
    re.IGNORECASE,
)
# From here to its end, a sentence says what to leave undone, or what someone else does.
_NO_ORDER_FROM = re.compile(
    r"\b(instead of|rather than|without|already (ran|run)|(that|which) runs?)\b"
    r"|(,|;|\b(and|but)) (do not|don.t|never)\b"
    r"|\b(tell|ask|remind|advise) (the \w+|them) to\b|\b(suggest|recommend) (that|running)\b|\bskip _"
    r"|\b(CI|workflow|pipeline|job|step|author|they) (will|runs|ran)\b",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"^\W*(\d\W+)?(if|when|unless)\b[^,]*,", re.IGNORECASE)
_RUN = re.compile(r"\b(run|execute)\b.*:$", re.IGNORECASE)
_CODE = re.compile(r"`[^`]*`")
_LIST = re.compile(r"^(?P<title>.*:[* \t]*|[ \t]*(#|\*\*).*)\n\n?(?:[ \t]*(?:[-*]|\d+\.) .*\n?)+", re.MULTILINE)
# A fenced block, or a sentence. A line that starts in lower case goes on with the one before it.
_PART = re.compile(
    r"(?P<fence>`{3,})(?P<language>\w*)\n(?s:.*?)(?:(?P=fence)|\Z)"
    r"|(?:(?!```\w*\n)[^.!?\n]|[.!?](?=\S)|(?<=[a-z,])\n(?= *(?:[a-z]|`[^`])))+"
)


def instructions(config: StepConfig) -> Iterator[tuple[str, str]]:
    """Each input that instructs the agent, with its orders."""
    yield "prompt", orders_in(config.prompt)
    yield "instructions", orders_in(config.inputs.instructions)
    yield "claude_args", orders_in(f"{config.args.system_prompt}\n\n{config.args.append_system_prompt}")


def orders_in(text: str) -> str:
    """One sentence a line, and the code blocks that are neither a sample of a reply nor introduced as forbidden."""
    text = _LIST.sub(lambda found: found[0] if _is_order(found["title"]) else "", text)
    orders, introduction = [], ""
    for part in _PART.finditer(text):
        if not part["fence"]:
            introduction = " ".join(part[0].split()) or introduction
            orders.append(_order_in(introduction))
        elif part["language"] not in ("markdown", "md") and (_is_order(introduction) or introduction[-1:] != ":"):
            is_script = not part["language"] and _RUN.search(introduction)
            orders.append(f"```sh{part[0].lstrip('`')}" if is_script else part[0])
    return "\n".join(orders)


def _is_order(sentence: str) -> bool:
    return _order_in(sentence) == sentence


def _order_in(sentence: str) -> str:
    prose = _CODE.sub(lambda code: "_" * len(code[0]), sentence)
    prose = _CONDITION.sub(lambda condition: " " * len(condition[0]), prose)
    end = found.start() if (found := _NO_ORDER_FROM.search(prose)) else len(prose)
    return "" if _NEGATION.search(prose[:end]) else sentence[:end]
