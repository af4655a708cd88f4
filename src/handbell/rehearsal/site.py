"""The part of the local GitHub that is not about one repository: accounts, tokens, the clock, stored files."""

import html
import itertools
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from handbell.rehearsal.records import ApiError, Token, User

MAINTAINER = "maintainer"
ACTIONS_BOT = "github-actions[bot]"


class Site:
    url: str

    def __init__(self) -> None:
        self.users: dict[str, User] = {}
        self.tokens: dict[str, Token] = {}
        self.lfs_objects: dict[str, bytes] = {}
        self.signature = secrets.token_hex(8)  # of links that need no token
        self.oidc_request_token = secrets.token_hex(16)
        self.identity_tokens: dict[str, str] = {}  # token → audience
        self._ids = itertools.count(9_000_001)
        self._clock = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1)
        self.add_user(MAINTAINER, "admin")

    def next_id(self) -> int:
        return next(self._ids)

    def now(self) -> datetime:
        """Advances at each reading, so that no two things happen in the same second."""
        self._clock += timedelta(seconds=1)
        return self._clock

    def catch_up(self) -> None:
        """The clock starts an hour ago, so that a prepared thread is older than the run. This sets it to now."""
        self._clock = max(self._clock, datetime.now(UTC).replace(microsecond=0))

    def add_user(self, login: str, role: str = "write") -> User:
        user = self.user(login)
        user.role = role
        return user

    def user(self, login: str) -> User:
        """The account of that name. One that was never added is made, and can only read."""
        return self.users.setdefault(login.casefold(), User(login, self.next_id(), "read"))

    def issue_token(
        self, login: str = ACTIONS_BOT, *, read_only: bool = False, permissions: Mapping[str, str] | None = None
    ) -> str:
        """A new token. As in a workflow, naming any permission (`pull_requests`) takes the others away."""
        user = self.user(login)
        value = ("ghs_" if user.is_bot else "ghp_") + secrets.token_hex(18)
        everything = {"*": "read" if read_only else "write"}
        self.tokens[value] = Token(value, user, everything if permissions is None else permissions)
        return value

    def authenticate(self, value: str) -> Token:
        token = self.tokens.get(value)
        if not token or not token.is_valid:
            raise ApiError(401, "Bad credentials" if value else "Requires authentication")
        return token

    def body_html(self, body: str) -> str:
        return f"<p>{html.escape(body)}</p>"
