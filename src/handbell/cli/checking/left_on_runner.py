"""What relies on something that the reference action leaves on the runner: Bun, `claude`, and git's author."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from typing import Any

from handbell.claude.shell import split_commands
from handbell.cli.checking.cases import Case, program_of
from handbell.cli.checking.instructions import instructions
from handbell.cli.diagnostics import Diagnostic, Rank
from handbell.cli.workflows import Step

_PROGRAMS = {"bun": "bun", "bunx": "bun", "claude": "claude"}
_INSTALLS = {
    "bun": re.compile(r"setup-bun|bun\.(sh|com)/install|\b(install|i|add)\b.* bun\b|\b(mise|asdf|devbox|nix)\b"),
    "claude": re.compile(r"@anthropic-ai/claude-code|claude\.ai/install|setup-claude|install\b.* claude-code\b"),
}
_REMEDIES = {
    "bun": "Unless your runner has it, add `- uses: oven-sh/setup-bun@v2` before the agent's step.",
    "claude": "Unless your runner has it, install Claude Code in a step before the agent's.",
}
_IN_PROSE = re.compile(
    r"(?<![\w@/.-])(bunx\b|bun(?= (?:run|test|install|add|build|x|i)\b| \S+\.[cm]?[jt]sx?\b)|(?<=`)bun(?= )"
    r"|claude(?= (?:-p|--[a-z]+|mcp|plugin)\b))"
)
_SETS_AUTHOR = re.compile(r"user\.(name|email)|GIT_(AUTHOR|COMMITTER)_|git-user|configure-git|setup-git", re.IGNORECASE)


def missing_programs(case: Case) -> Iterator[Diagnostic]:
    for name, user, word in _uses(case):
        if _is_missing(word, case.config.step.earlier):
            yield _not_installed(name, user, word)


def later_steps(step: Step) -> Iterator[Diagnostic]:
    """Those up to the job's next agent, whose own check covers the rest."""
    before = list(step.earlier)
    for later in takewhile(lambda later: later.action == "other", step.later):
        before.append(later)
        for word in _programs_in(later.run):
            if _is_missing(word, before):
                yield later.locate(_not_installed("", "This later step", word))
        commits = any(command.action == "git commit" for command in split_commands(later.run))
        if commits and not step.is_base and not any(_SETS_AUTHOR.search(one.text) for one in before):
            cause = "This later step commits, and handbell leaves no author in git's settings."
            yield later.locate(Diagnostic("warning", "", cause, "Set `user.name` and `user.email` in it.", Rank.BREAKS))


def _not_installed(name: str, user: str, word: str) -> Diagnostic:
    cause = f"{user} runs `{word}`, which claude-code-action installs and handbell does not."
    return Diagnostic("warning", name, cause, _REMEDIES[_PROGRAMS[word]], Rank.BREAKS)


def _uses(case: Case) -> Iterator[tuple[str, str, str]]:
    """The input to point at, who runs a program, and the program."""
    for name, text in instructions(case.config):
        yield from ((name, "The prompt", word) for word in _IN_PROSE.findall(text))
    for named in case.request.named:
        if named.rule.tool == "Bash":
            yield named.source, f"The rule `{named.rule}`", program_of(named.rule)
    for server in case.policy.servers:
        yield "claude_args", f"The MCP server `{server.name}`", str((server.config or {}).get("command"))
    yield from (("verify", "`verify`", word) for word in _programs_in(case.config.inputs.verify))
    for name, settings in (("settings", case.request.settings), ("", case.request.project.settings)):
        for line in _commands_in(settings.get("hooks")):
            yield from ((name, "A hook", word) for word in _programs_in(line))


def _programs_in(script: str) -> list[str]:
    return [command.action.partition(" ")[0] for command in split_commands(script)]


def _commands_in(hooks: Any) -> Iterator[str]:
    if isinstance(hooks, Mapping):
        yield str(hooks.get("command", ""))
        hooks = list(hooks.values())
    for item in hooks if isinstance(hooks, list) else ():
        yield from _commands_in(item)


def _is_missing(word: str, before: Iterable[Step]) -> bool:
    others = (step for step in before if step.action == "other")
    return word in _PROGRAMS and not any(_INSTALLS[_PROGRAMS[word]].search(step.text) for step in others)
