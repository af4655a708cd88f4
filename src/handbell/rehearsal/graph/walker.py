"""Answers a GraphQL document without a schema, by walking it over plain data.

An object is a dict with a `__typename`. A field is a value, or a function of the field's arguments.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from graphql import language, value_from_ast_untyped
from graphql.pyutils import Undefined

from handbell.rehearsal.records import ApiError, Json

_INTERFACES = ("Actor", "Comment", "Node", "Minimizable", "Labelable", "Assignable", "UniformResourceLocatable")
_ERROR_TYPES = {403: "FORBIDDEN", 404: "NOT_FOUND"}


def connection(name: str, items: Sequence[Any], shape: Callable[[Any], Json] = dict) -> Callable[..., Json]:
    """A field that pages through `items`. A cursor is an index."""

    def page(first: int | None = None, last: int | None = None, after: str = "", before: str = "", **_: object) -> Json:
        if max(first or 0, last or 0) > 100:
            raise ApiError(422, f"Requesting more than 100 records on the `{name}` connection exceeds the limit.")
        window = range(int(after) + 1 if after else 0, int(before) if before else len(items))[:first]
        window = window[-last:] if last else window
        return {
            "__typename": f"{name}Connection",
            "totalCount": len(items),
            "nodes": lambda: [shape(items[index]) for index in window],
            "edges": lambda: [{"cursor": str(index), "node": shape(items[index])} for index in window],
            "pageInfo": {
                "__typename": "PageInfo",
                "hasPreviousPage": window.start > 0,
                "hasNextPage": window.stop < len(items),
                "startCursor": str(window.start),
                "endCursor": str(window.stop - 1),
            },
        }

    return page


class Walker:
    def __init__(self, request: Json) -> None:
        definitions = language.parse(request["query"]).definitions
        self.operation = next(
            node
            for node in definitions
            if isinstance(node, language.OperationDefinitionNode)
            and request.get("operationName") in (None, "", node.name and node.name.value)
        )
        self._fragments = {
            node.name.value: node for node in definitions if isinstance(node, language.FragmentDefinitionNode)
        }
        self._variables = {
            node.variable.name.value: value_from_ast_untyped(node.default_value)
            for node in self.operation.variable_definitions or ()
            if node.default_value
        } | (request.get("variables") or {})
        self._errors: list[Json] = []

    def answer(self, root: Json) -> Json:
        data = self._complete(root, [self.operation.selection_set], [])
        return {"data": data} | ({"errors": self._errors} if self._errors else {})

    def _complete(self, value: Any, selections: list[language.SelectionSetNode], path: list[str | int]) -> Any:
        if value is None or not selections:
            return value
        if isinstance(value, list):
            return [self._complete(item, selections, [*path, index]) for index, item in enumerate(value)]
        fields: dict[str, list[language.FieldNode]] = {}
        for selection in selections:
            for field in self._fields(selection, value.get("__typename")):
                fields.setdefault((field.alias or field.name).value, []).append(field)
        return {key: self._resolve(value, nodes, [*path, key]) for key, nodes in fields.items()}

    def _resolve(self, parent: Json, nodes: list[language.FieldNode], path: list[str | int]) -> Any:
        name = nodes[0].name.value
        try:
            if name not in parent:
                raise ApiError(422, f"The local GitHub does not serve {parent.get('__typename', 'the field')}.{name}.")
            value = parent[name](**self._arguments(nodes[0].arguments)) if callable(parent[name]) else parent[name]
        except ApiError as refusal:
            reasons = [error if isinstance(error, str) else error["message"] for error in refusal.errors]
            kind = _ERROR_TYPES.get(refusal.status, "UNPROCESSABLE")
            self._errors.append({"type": kind, "path": path, "message": "; ".join(reasons) or refusal.message})
            return None
        return self._complete(value, [node.selection_set for node in nodes if node.selection_set], path)

    def _fields(self, selections: language.SelectionSetNode, typename: str | None) -> Iterator[language.FieldNode]:
        node: Any
        for node in selections.selections:
            switches = {switch.name.value: self._arguments(switch.arguments)["if"] for switch in node.directives or ()}
            if switches.get("skip") or not switches.get("include", True):
                continue
            if isinstance(node, language.FieldNode):
                yield node
                continue
            fragment = self._fragments[node.name.value] if isinstance(node, language.FragmentSpreadNode) else node
            if not fragment.type_condition or fragment.type_condition.name.value in (typename, *_INTERFACES):
                yield from self._fields(fragment.selection_set, typename)

    def _arguments(self, nodes: Iterable[language.ArgumentNode] | None) -> Json:
        values = {node.name.value: value_from_ast_untyped(node.value, self._variables) for node in nodes or ()}
        return {name: value for name, value in values.items() if value not in (None, Undefined)}
