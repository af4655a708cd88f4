"""The two ways in which a run stops early on purpose."""


class Problem(Exception):
    """A failure that a person can act on. It is shown without a traceback."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}".strip())
        self.cause = cause
        self.remedy = remedy


class Skip(Exception):
    """There is nothing to do. `reason` becomes the `skip_reason` output."""

    def __init__(self, reason: str, message: str, *, surprising: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.surprising = surprising
