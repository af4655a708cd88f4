"""Finds the function that answers a REST request, and turns what it returns into a response."""

import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from starlette.responses import JSONResponse, Response

from handbell.rehearsal.call import ApiCall
from handbell.rehearsal.records import ApiError

Handler = TypeVar("Handler", bound=Callable[..., Any])
Route = tuple[str, str | None, Callable[..., Any]]


class Routes(list[Route]):
    """A module's routes. In a pattern, `~` stands for the repository and each group is an argument.

    `scope` is the permission that the route needs. If it is empty any token will do, and if it is None none is needed.
    """

    def __call__(self, pattern: str, scope: str | None = "") -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.append((pattern, scope, handler))
            return handler

        return register


def dispatch(routes: Iterable[Route], call: ApiCall) -> Response:
    line = re.sub(rf"(?i) /repos/{re.escape(call.repo.name)}(?=/|$)", " ~", str(call))
    for pattern, scope, handler in routes:
        if match := re.fullmatch(pattern, line):
            if scope is not None:
                caller = call.caller
                if scope:
                    caller.require(scope, write=call.is_write)
            answer = handler(call, *match.groups())
            if answer is None:
                return Response(status_code=204)
            status = 201 if call.method == "POST" else 200
            return answer if isinstance(answer, Response) else JSONResponse(answer, status)
    raise ApiError(404, f"The local GitHub does not serve {call}.")
