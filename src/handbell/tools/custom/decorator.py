"""`@handbell.tool`, the one name that users import."""

from collections.abc import Callable
from typing import TypeVar

Function = TypeVar("Function", bound=Callable[..., object])
MARK = "__handbell_tool__"


def tool(function: Function) -> Function:
    """Offers a function in `.handbell/tools/*.py` to the agent. It stays an ordinary function, to be called and tested.

    Its name, docstring and type hints become the tool's name, description and parameters.
    """
    setattr(function, MARK, True)
    return function
