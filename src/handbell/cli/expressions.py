"""GitHub's `${{ … }}` expressions, evaluated as far as a context allows. The rest is unknown, never guessed."""

import json
import math
import re
from collections.abc import Callable, Mapping
from operator import eq, ge, gt, le, lt, ne
from typing import Any

UNKNOWN: Any = object()
# A key that a context lacks is unknown. A part that is fully known says so with `None` or `complete`.
Context = Mapping[str, Any]

EXPRESSION = re.compile(r"\$\{\{((?:'[^']*'|[^'])*?)\}\}")
_TOKEN = re.compile(r"'(?:[^']|'')*'|-?\d+(?:\.\d+)?|[\w-]+|[=!<>]=|&&|\|\||\S")
_LITERALS = {"true": True, "false": False, "null": None}
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {"==": eq, "!=": ne, "<": lt, "<=": le, ">": gt, ">=": ge}


def substitute(text: str, context: Context, unknown: Callable[[str], str] = str) -> str:
    """Fills in each expression. One that cannot be known becomes `unknown(expression)`: by default, itself."""

    def fill(found: re.Match[str]) -> str:
        value = evaluate(found[1], context)
        return unknown(found[0]) if value is UNKNOWN or value is _FALSY else as_text(value)

    return EXPRESSION.sub(fill, text)


def substitute_or_unset(text: str, context: Context) -> tuple[str, list[str]]:
    """Fills in each expression, taking what is unknown as unset, and lists the expressions that this concerned."""
    unknown: list[str] = []

    def as_if_unset(expression: str) -> str:
        unknown.append(expression)
        return substitute(expression, complete(context), lambda _: "")

    return substitute(text, context, as_if_unset), unknown


def complete(value: Any) -> Any:
    """A copy in which whatever is missing is null, not unknown."""
    if isinstance(value, Mapping):
        return _Complete({key: complete(item) for key, item in value.items()})
    return [complete(item) for item in value] if isinstance(value, list) else value


def may_hold(condition: str, context: Context) -> bool:
    """False only for an `if:` that is certainly false."""
    if not condition.strip():
        return True
    wrapped = EXPRESSION.fullmatch(condition.strip())
    return bool(evaluate(wrapped[1] if wrapped else condition, context))


def evaluate(expression: str, context: Context) -> Any:
    parser = _Parser(_TOKEN.findall(expression), context)
    try:
        value = parser.disjunction()
    except (LookupError, ValueError, TypeError, RecursionError):
        return UNKNOWN
    return UNKNOWN if parser.tokens else value


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, Mapping | list):
        return "Array" if isinstance(value, list) else "Object"
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)


class _Complete(dict[str, Any]):
    def __missing__(self, key: str) -> None:
        return None

    def __bool__(self) -> bool:
        return True


class _Filtered(list[Any]):
    """What `.*` gives: a later `.name` is looked up in each item."""


class _Falsy:
    """What `unknown && false` gives: which value it is cannot be known, but it is a false one."""

    def __bool__(self) -> bool:
        return False


_FALSY = _Falsy()


class _Parser:
    """Recursive descent, from the loosest operator to the tightest."""

    def __init__(self, tokens: list[str], context: Context) -> None:
        self.tokens = tokens[::-1]
        self._context = context

    def disjunction(self) -> Any:
        value = self._conjunction()
        while self._skip("||"):
            other = self._conjunction()
            value = value or other
        return value

    def _conjunction(self) -> Any:
        value = self._comparison()
        while self._skip("&&"):
            other = self._comparison()
            if value is not UNKNOWN:
                value = value and other
            elif not other:
                value = _FALSY
        return value

    def _comparison(self) -> Any:
        value = self._negation()
        while self.tokens and self.tokens[-1] in _COMPARISONS:
            value = _apply(_compare, self.tokens.pop(), value, self._negation())
        return value

    def _negation(self) -> Any:
        if not self._skip("!"):
            return self._member()
        value = self._negation()
        return value if value is UNKNOWN else not value

    def _member(self) -> Any:
        value = self._operand()
        while True:
            if self._skip("."):
                value = _apply(_look_up, value, self.tokens.pop())
            elif self._skip("["):
                value = _apply(_look_up, value, self.disjunction())
                self._expect("]")
            else:
                return value

    def _operand(self) -> Any:
        token = self.tokens.pop()
        if token == "(":
            value = self.disjunction()
            self._expect(")")
            return value
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        if token.lstrip("-")[:1].isdigit():
            return float(token)
        if self._skip("("):
            arguments = []
            while not self._skip(")"):
                arguments.append(self.disjunction())
                self._skip(",")
            return _apply(_FUNCTIONS.get(token.lower(), lambda *_: UNKNOWN), *arguments)
        return _LITERALS[token] if token in _LITERALS else _look_up(self._context, token)

    def _skip(self, token: str) -> bool:
        return self.tokens[-1:] == [token] and bool(self.tokens.pop())

    def _expect(self, token: str) -> None:
        if not self._skip(token):
            raise ValueError(token)


def _apply(function: Callable[..., Any], *arguments: Any) -> Any:
    return UNKNOWN if any(value is UNKNOWN or value is _FALSY for value in arguments) else function(*arguments)


def _look_up(value: Any, key: Any) -> Any:
    if key == "*":
        return _Filtered(value or ()) if value is None or type(value) is list else UNKNOWN
    if isinstance(value, _Filtered):
        return _Filtered(found for item in value if (found := _look_up(item, key)) is not None)
    if isinstance(value, list):
        return value[int(key)]
    if not isinstance(value, Mapping):
        return None
    try:
        return value[next((name for name in value if name.lower() == as_text(key).lower()), key)]
    except KeyError:
        return UNKNOWN


def _compare(operator: str, left: Any, right: Any) -> bool:
    """Strings compare without case, and unlike types as numbers."""
    if isinstance(left, str) and isinstance(right, str):
        return _COMPARISONS[operator](left.lower(), right.lower())
    return _COMPARISONS[operator](_as_number(left), _as_number(right))


def _as_number(value: Any) -> float:
    try:
        return float(value or 0)
    except (TypeError, ValueError):
        return math.nan


def _contains(among: Any, part: Any) -> bool:
    if isinstance(among, list):
        return any(_compare("==", item, part) for item in among)
    return as_text(part).lower() in as_text(among).lower()


def _to_json(value: Any) -> Any:
    if isinstance(value, Mapping) and not isinstance(value, _Complete):
        return UNKNOWN
    return as_text(value) if isinstance(value, float) else json.dumps(value, indent=2, ensure_ascii=False)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "contains": _contains,
    "startswith": lambda text, start: as_text(text).lower().startswith(as_text(start).lower()),
    "endswith": lambda text, end: as_text(text).lower().endswith(as_text(end).lower()),
    "format": lambda text, *values: re.sub(
        r"\{\{|\}\}|\{(\d+)\}", lambda found: as_text(values[int(found[1])]) if found[1] else found[0][0], as_text(text)
    ),
    "join": lambda items, between=",": as_text(between).join(
        map(as_text, items if isinstance(items, list) else [items])
    ),
    "fromjson": lambda text: complete(json.loads(as_text(text))),
    "tojson": _to_json,
}
