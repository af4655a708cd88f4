import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from handbell.domain.tool import ToolError
from handbell.tools.custom.function import as_tool, format_result


def search(pattern: str, limit: Annotated[int, Field(gt=0)] = 10, order: Literal["name", "size"] = "name") -> str:
    """Finds files.

    Hidden ones too.

    Args:
        pattern: A glob.

    Returns:
        One path a line.
    """
    return f"{pattern} {limit} {order}"


def test_name_description_and_schema_come_from_the_function():
    tool = as_tool(search)
    assert tool.name == "search"
    assert tool.description == "Finds files.\n\nHidden ones too.\n\nReturns: One path a line."
    assert tool.schema == {
        "type": "object",
        "required": ["pattern"],
        "properties": {
            "pattern": {"type": "string", "description": "A glob."},
            "limit": {"type": "integer", "exclusiveMinimum": 0, "default": 10},
            "order": {"type": "string", "enum": ["name", "size"], "default": "name"},
        },
    }


async def test_defaults_fill_what_the_call_leaves_out():
    assert await as_tool(search).call({"pattern": "*.py"}) == "*.py 10 name"


async def test_every_invalid_argument_is_named():
    with pytest.raises(ToolError, match=r"`pattern`: Field required.*`limit`: .*greater than 0.*`colour`: Extra"):
        await as_tool(search).call({"limit": 0, "colour": "red"})


async def test_an_async_method_gets_its_arguments_in_their_hinted_types():
    @dataclass
    class Point:
        x: int

    class Canvas:
        async def draw(self, at: Point, schema: Path, json: int = Field(3, description="Width.")):
            return [at.x, schema.suffix, json]

    tool = as_tool(Canvas().draw)
    assert await tool.call({"at": {"x": 1}, "schema": "a.svg"}) == '[1,".svg",3]'
    assert tool.schema["properties"]["json"]["description"] == "Width."


def test_a_function_without_parameters_has_an_object_schema():
    assert as_tool(lambda: None).schema == {"type": "object", "properties": {}}


def test_parameters_without_a_name_are_refused():
    with pytest.raises(TypeError, match=r"\*paths"):
        as_tool(lambda *paths: None)


def test_results_are_text_or_json():
    class Count(BaseModel):
        lines: int

    assert format_result("naïve") == "naïve"
    assert format_result(None) == "Done."
    assert json.loads(format_result({Path("a"): Count(lines=2)})) == {"a": {"lines": 2}}
