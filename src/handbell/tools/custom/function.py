"""Makes a tool of a plain function: its name, docstring and type hints say all that the agent needs."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from handbell.domain.tool import Tool, ToolError

Function = TypeVar("Function", bound=Callable[..., object])
MARK = "__handbell_tool__"


def tool(function: Function) -> Function:
    """Offers a function in `.handbell/tools/*.py` to the agent. It stays an ordinary function, to be called and tested.

    Its name, docstring and type hints become the tool's name, description and parameters.
    """
    setattr(function, MARK, True)
    return function


def as_tool(function: Callable[..., Any], docstring: str = "") -> Tool:
    """The function may be sync or async. It raises `ToolError` to tell the agent what to do instead."""
    interface = Interface(function, docstring)

    async def call(arguments: dict[str, Any]) -> str:
        result = function(**interface.validate(arguments))
        return format_result(await result if inspect.isawaitable(result) else result)

    return Tool(function.__name__, interface.description, interface.schema, call)


def format_result(result: object) -> str:
    """Text as it is; anything else, dataclasses and models included, as JSON."""
    if result is None:
        return "Done."
    return result if isinstance(result, str) else to_json(result, fallback=str).decode()


class Interface:
    """A function's description and JSON Schema, and the validation of a call's arguments."""

    def __init__(self, function: Callable[..., Any], text: str = "") -> None:
        docstring = docstring_parser.parse(text or inspect.getdoc(function) or "")
        self._model = _arguments_model(function)
        returns = docstring.returns.description if docstring.returns else None
        paragraphs = (docstring.description or "").strip(), returns and f"Returns: {returns}"
        self.description = "\n\n".join(filter(None, paragraphs))
        self.schema = self._model.model_json_schema(schema_generator=_WithoutTitles)
        # The SDK reports one fault only. Of a misspelt argument, the name that is missing is the useful one.
        del self.schema["title"], self.schema["additionalProperties"]
        for parameter in docstring.params:
            if parameter.description and parameter.arg_name in self.schema["properties"]:
                self.schema["properties"][parameter.arg_name].setdefault("description", parameter.description)

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            values = self._model.model_validate(arguments)
        except ValidationError as error:
            raise ToolError(f"Invalid arguments. {describe_faults(error)}") from None
        return {field.alias or name: getattr(values, name) for name, field in self._model.model_fields.items()}


def describe_faults(error: ValidationError) -> str:
    return " ".join(f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}." for fault in error.errors())


def _arguments_model(function: Callable[..., Any]) -> type[BaseModel]:
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"the parameter `{parameter}` cannot be given by name, as a tool's arguments are")
        default = ... if parameter.default is parameter.empty else parameter.default
        # Behind an alias, a parameter can have a name that a model keeps for itself, such as `json` or `schema`.
        fields[f"argument_{name}"] = (Annotated[hints.get(name, Any), Field(alias=name)], default)
    return create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)


class _WithoutTitles(GenerateJsonSchema):
    """A title only repeats the parameter's name, in every request to the model."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False
