"""The secrets that a run knows. The log, the relay and the write gate all ask here."""

from collections.abc import Callable, Iterable

from handbell.secrets.matcher import Matcher
from handbell.secrets.placeholders import Placeholders

SHORTEST_SCRUBBED = 20  # a gateway's token may be a word, which must not vanish from the agent's code


class Secrets:
    """`announce` is told of each new credential, so that the runner masks it in later steps' logs."""

    def __init__(self, announce: Callable[[str], None] | None = None) -> None:
        self.credentials: set[str] = set()  # the agent gets placeholders for these
        self.placeholders = Placeholders()
        self._announce = announce
        self._tool_credentials: set[str] = set()
        self._tool_values: set[str] = set()

    def add(self, *credentials: str) -> None:
        for credential in filter(None, map(str.strip, credentials)):
            if self._announce and credential not in self.credentials:
                self._announce(credential)
            self.credentials.add(credential)

    def add_from_tools(self, values: Iterable[str], credentials: Iterable[str]) -> None:
        """A custom tool's `values` are only redacted. Its `credentials` are kept from pushes and the model too."""
        self._tool_values.update(values)
        self._tool_credentials.update(credentials)

    @property
    def redacted(self) -> Matcher:
        """What no published text may hold."""
        return Matcher(self.credentials | self._tool_values, shapes=True)

    @property
    def refused(self) -> Matcher:
        """What no push may hold."""
        return Matcher(self.credentials | self._tool_credentials | self.placeholders.values)

    @property
    def scrubbed(self) -> Matcher:
        """What the model may not read. Mere shapes of tokens stay, since a project's tests may need them."""
        return Matcher(each for each in self.credentials | self._tool_credentials if len(each) >= SHORTEST_SCRUBBED)

    def redact(self, text: str) -> str:
        return self.redacted.redact(text)
