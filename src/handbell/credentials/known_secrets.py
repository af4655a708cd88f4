"""Recognises the run's own secrets in variables and files. Other tokens, which a build may need, are left alone."""

from collections.abc import Callable, Iterable
from urllib.parse import unquote

from handbell.boot.logins import swap_tokens
from handbell.text.redact import secret_lines, spellings


class KnownSecrets:
    def __init__(self, secrets: Iterable[str]) -> None:
        secrets = set(secrets)
        lines = secret_lines("\n".join(secrets))
        self.tokens = lines & secrets
        self._spellings = {spelling for line in lines for spelling in spellings(line)}

    def within(self, text: str) -> bool:
        return any(spelling in each for each in {text, unquote(text)} for spelling in self._spellings)

    def drop_lines(self, text: str) -> str:
        if not self.within(text):
            return text
        return "".join(line for line in text.splitlines(keepends=True) if not self.within(line))

    def replace(self, text: str, placeholder: Callable[[str], str]) -> str:
        """Replaces each secret of one line."""
        return swap_tokens(text, {token: placeholder(token) for token in self.tokens}) if self.within(text) else text
