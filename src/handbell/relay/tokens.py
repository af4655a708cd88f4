"""The forge's tokens that the relay holds, and where each may be used."""

from collections.abc import Collection, Mapping

from handbell.auth.tokens import GivenToken, Token
from handbell.forge.protocol import Credential, Service
from handbell.secrets.matcher import Matcher
from handbell.secrets.placeholders import Placeholders, looks_like_placeholder

_UNMINTED = "ghs_" + "0" * 36


class ForgeTokens:
    """A token serves as itself only where the workflow meant it to. Elsewhere its placeholder stands for the run's."""

    def __init__(self, run: Token, job_token: str, placeholders: Placeholders) -> None:
        self.run = run
        self.placeholder = placeholders.of(run.current or _UNMINTED)
        self.by_repository: Mapping[str, str] = {}
        self._job_token = job_token
        self._placeholders = placeholders
        self._others: dict[str, str] = {}  # by placeholder
        self._handed_over: set[str] = set()
        self._for_registries = {job_token}

    def add(self, tokens: Collection[str], by_repository: Mapping[str, str], handed_over: str) -> None:
        """`handed_over` is the text of the agent's variables and of its package managers' logins."""
        self.by_repository = by_repository
        for token in filter(None, {*tokens, self._job_token}):
            placeholder = self._placeholders.of(token)
            self._others[placeholder] = token
            if Matcher([placeholder]).within(handed_over):
                self._handed_over.add(token)

    def add_for_registries(self, token: str) -> str:
        """Takes a token that a registry has issued, and returns its placeholder."""
        self._for_registries.add(token)
        self._others[placeholder := self._placeholders.of(token)] = token
        return placeholder

    def is_stale(self, offered: str) -> bool:
        """Whether it is the placeholder of an earlier run."""
        return looks_like_placeholder(offered) and offered not in self._placeholders.values

    def credential_for(self, offered: Collection[str], service: Service | None, repository: str) -> Credential | None:
        """None unless a placeholder or one of the tokens is offered. `repository` is given for git's requests."""
        if held := next((each for each in (self.run.current, *self._others.values()) if each and each in offered), ""):
            return GivenToken(held)  # by a custom tool, or from a copy that was missed: it passes the gate too
        token = next((self._others[each] for each in offered if each in self._others), "")
        if not token and self.placeholder not in offered:
            return None
        if repository and (token not in self._handed_over or token == self._job_token):
            token = self.by_repository.get(repository, "")
        elif token not in self._handed_over and not (service == "packages" and token in self._for_registries):
            token = ""
        return GivenToken(token) if token else self.run
