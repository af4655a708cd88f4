"""Classifies GraphQL requests. GitHub is sent the parsed operation, so it runs exactly what was judged."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import graphql
from graphql import FieldNode, FragmentDefinitionNode, FragmentSpreadNode, OperationDefinitionNode, SelectionSetNode

from handbell.domain.write import Move, Write, kind_of
from handbell.forge.protocol import GraphQLOperation
from handbell.policy.requests import (
    CREDENTIALS,
    UNCLASSIFIED,
    branch_ref,
    cleaned,
    file_of,
    forward_unless,
    kind_between,
    may_move_a_ref,
    unnamed_content,
    words,
)
from handbell.policy.writes import Refusal

TOKEN_LIMIT = 20_000

_SECRET_FIELDS = ("tempCloneToken", "verificationToken")


def read_operation(request: Any, clean: Callable[[str], str]) -> GraphQLOperation:
    """The one operation that a request runs. A mutation's text has been through `clean`."""
    if not isinstance(request, dict) or not isinstance(request.get("query"), str):
        raise Refusal("Send one GraphQL request at a time, as a JSON object with a `query`.", 400)
    variables = request.get("variables") or {}
    if not isinstance(variables, dict):
        raise Refusal("GraphQL `variables` must be a JSON object.", 400)
    try:
        return _read(request["query"], request.get("operationName"), variables, clean)
    except graphql.GraphQLError as error:
        raise Refusal(f"The GraphQL document cannot be read. {error.message}", 400) from error


def _read(query: str, name: object, variables: dict[str, Any], clean: Callable[[str], str]) -> GraphQLOperation:
    operations = graphql.separate_operations(graphql.parse(query, no_location=True, max_tokens=TOKEN_LIMIT))
    chosen = [document for key, document in operations.items() if not name or key == name]
    if len(chosen) != 1:
        raise Refusal("`operationName` must name one of the document's operations.", 400)
    mutates = _operation(chosen[0]).operation != graphql.OperationType.QUERY
    document = graphql.visit(chosen[0], _Inspector(clean if mutates else str))
    operation = _operation(document)
    fragments = {node.name.value: node for node in document.definitions if isinstance(node, FragmentDefinitionNode)}
    writes: dict[str, Write] = {}
    if mutates:
        variables = {key: cleaned(value, clean) for key, value in variables.items()}  # even one named `content`
        values = _defaults(operation) | variables
        for field in _fields(operation.selection_set, fragments, set()):
            if field.name.value != "__typename":
                write = _classify(field, values)
                if writes.setdefault(_key(field), write) != write:
                    raise Refusal(f"Two mutations are both called {_key(field)}. Give each an alias.", 400)
    request = {"query": graphql.print_ast(document), "variables": variables}
    return GraphQLOperation(request, writes, partial(_withheld_data, operation.selection_set, fragments))


class _Inspector(graphql.Visitor):
    """Cleans the strings, and refuses secret fields and whatever is given twice, since either copy might count."""

    def __init__(self, clean: Callable[[str], str]) -> None:
        super().__init__()
        self._clean = clean

    def enter(self, node: graphql.Node, *_: object) -> graphql.Node | None:
        match node:
            case graphql.StringValueNode():
                return graphql.StringValueNode(value=self._clean(node.value), block=False)
            case FieldNode() if node.name.value in _SECRET_FIELDS:
                raise Refusal(CREDENTIALS)
            case FieldNode():
                names = [argument.name for argument in node.arguments or ()]
            case graphql.ObjectValueNode():
                names = [field.name for field in node.fields]
            case OperationDefinitionNode():
                names = [definition.variable.name for definition in node.variable_definitions or ()]
            case graphql.DocumentNode():
                names = [each.name for each in node.definitions if isinstance(each, FragmentDefinitionNode)]
            case _:
                return None
        if len({name.value for name in names}) < len(names):
            raise Refusal("The GraphQL document gives the same argument, field, variable or fragment twice.", 400)
        return None


def _operation(document: graphql.DocumentNode) -> OperationDefinitionNode:
    operation = graphql.get_operation_ast(document)
    assert operation
    return operation


def _defaults(operation: OperationDefinitionNode) -> dict[str, Any]:
    return {
        definition.variable.name.value: graphql.value_from_ast_untyped(definition.default_value)
        for definition in operation.variable_definitions or ()
        if definition.default_value
    }


def _fields(
    selection: SelectionSetNode, fragments: Mapping[str, FragmentDefinitionNode], spread: set[str]
) -> Iterator[FieldNode]:
    for node in selection.selections:
        if isinstance(node, FieldNode):
            yield node
        elif isinstance(node, graphql.InlineFragmentNode):
            yield from _fields(node.selection_set, fragments, spread)
        elif isinstance(node, FragmentSpreadNode) and (name := node.name.value) in fragments.keys() - spread:
            spread.add(name)
            yield from _fields(fragments[name].selection_set, fragments, spread)


def _key(field: FieldNode) -> str:
    return (field.alias or field.name).value


def _classify(field: FieldNode, variables: dict[str, Any]) -> Write:
    name = field.name.value
    arguments = {
        each.name.value: graphql.value_from_ast_untyped(each.value, variables) for each in field.arguments or ()
    }
    given = _object(arguments.get("input"))
    moves = _moves(name, given)
    if moves is None:
        return Write(f"GraphQL {name}", objection=UNCLASSIFIED)
    changes = _object(given.get("fileChanges"))
    entries = [each for key in ("additions", "deletions") for each in _objects(changes.get(key)) if each]
    for each in entries:
        if "[REDACTED" in str(each.get("contents")):  # base64 has no bracket, so `clean` has taken a secret out
            return Write(f"GraphQL {name}", objection=f"{each.get('path')!r} holds a credential. Leave that out.")
    files = tuple(file_of(each.get("path"), each.get("contents")) for each in entries) or unnamed_content(given)
    return Write(f"GraphQL {name}", words(given), kind_of(name, given), moves, files)


def _objects(value: object) -> list[dict[str, Any]]:
    """GraphQL takes a single value for a list of one."""
    return [_object(each) for each in (value if isinstance(value, list) else [value])]


def _object(value: object) -> dict[str, Any]:
    """An input object, without the fields that are null or whose variable was not given."""
    fields = value.items() if isinstance(value, dict) else ()
    return {key: item for key, item in fields if item is not None and item is not graphql.Undefined}


def _moves(name: str, given: Mapping[str, Any]) -> tuple[Move, ...] | None:
    repository, ref = str(given.get("repositoryId", "")), str(given.get("refId", ""))
    target = str(given.get("oid") or given.get("head") or "")
    match name:
        case "createRef":
            return (Move("create", ref=str(given.get("name") or "?"), node=repository, new=target),)
        case "updateRef":
            return (Move(forward_unless(given.get("force")), node=ref, new=target),)
        case "deleteRef":
            return (Move("delete", node=ref),)
        case "updateRefs":
            return tuple(_update(repository, each) for each in _objects(given.get("refUpdates")))
        case "mergeBranch":
            return (Move("forward", ref=branch_ref(given.get("base", "")), node=repository, new=target),)
        case "updatePullRequestBranch":
            rebases = given.get("updateMethod", "MERGE") != "MERGE"
            return (Move(forward_unless(rebases), node=str(given.get("pullRequestId", ""))),)
        case "createDeployment":
            return () if given.get("autoMerge") is False else (Move("forward", node=ref),)
        case "createCommitOnBranch":
            match _object(given.get("branch")):
                case {"id": str(node), **others} if not others:
                    return (Move("forward", node=node),)
                case {"repositoryNameWithOwner": str(owner), "branchName": str(branch), **others} if not others:
                    return (Move("forward", owner, branch_ref(branch)),)
        case "updateRepository" if "name" in given:
            return None
    return None if may_move_a_ref(name) else ()


def _update(repository: str, update: Mapping[str, Any]) -> Move:
    old, new = str(update.get("beforeOid", "?")), str(update.get("afterOid", "?"))
    kind = kind_between(old, new, forward_unless(update.get("force")))
    return Move(kind, ref=str(update.get("name") or "?"), node=repository, new=str(update.get("afterOid", "")))


def _withheld_data(
    whole: SelectionSetNode, fragments: Mapping[str, FragmentDefinitionNode], url: str
) -> dict[str, Any]:
    """A result of the shape that was asked for."""
    known = {"url": url, "id": "dry-run", "nodes": [], "edges": []}
    spread: set[str] = set()

    def fill(selection: SelectionSetNode) -> dict[str, Any]:
        return {_key(field): value(field) for field in _fields(selection, fragments, spread)}

    def value(field: FieldNode) -> Any:
        name = field.name.value
        return fill(field.selection_set) if field.selection_set and name not in known else known.get(name)

    return fill(whole)
