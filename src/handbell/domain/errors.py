"""The ways in which a run stops early on purpose."""


def sentences(*parts: str) -> str:
    """Joins sentences, and adds a full stop to any that lacks one, such as a quoted error message."""
    texts = [text for part in parts if (text := part.strip())]
    return " ".join(text if text.endswith((".", "!", "?", ".)", '."')) else f"{text}." for text in texts)


class Problem(Exception):
    """A failure that a person can act on. It is shown without a traceback."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(sentences(cause, remedy))
        self.cause = cause
        self.remedy = remedy


class Answered(Exception):
    """handbell has the answer itself, and no model is needed. The message is that answer."""


class Skip(Exception):
    """There is nothing to do. `reason` becomes the `skip_reason` output."""

    def __init__(self, reason: str, message: str, *, surprising: bool = False, findings: str = "") -> None:
        super().__init__(message)
        self.reason = reason
        self.surprising = surprising
        self.findings = findings  # the `findings` output of the earlier run whose result still holds
