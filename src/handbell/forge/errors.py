"""How a request fails, named for what the caller can do about it."""

from handbell.domain.errors import Problem


class ForgeError(Problem):
    """`status` is 0 when no answer came. `detail` is the server's error message."""

    def __init__(self, cause: str, remedy: str = "", *, status: int = 0, detail: str = "") -> None:
        super().__init__(cause, remedy)
        self.status = status
        self.detail = detail


class NotFound(ForgeError):
    """It does not exist, or the token may not know that it does."""


class Forbidden(ForgeError):
    """The token may not do this."""


class Unauthorized(ForgeError):
    """The token is wrong, expired or revoked."""


class Invalid(ForgeError):
    """The request was understood and turned down for what it says."""


class RateLimited(ForgeError):
    """Nothing was done, and nothing will be for `wait` seconds."""

    wait: float = 0


class Unavailable(ForgeError):
    """A transient error. The request may have taken effect."""


class Unreachable(Unavailable):
    """A transient error. The request was never sent."""


class Unsupported(ForgeError):
    """This forge has no such thing. Nothing was sent."""
