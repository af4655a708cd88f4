"""What changes or breaks once `uses:` names handbell, which leaves no Bun, `claude` or git author on the runner."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from typing import Any

from handbell.claude.calls import ShellCommand, split_commands
from handbell.cli.checking.cases import Case
from handbell.cli.checking.prompt import instructions
from handbell.cli.diagnostics import Diagnostic, finding
from handbell.cli.retired_inputs import is_v0
from handbell.cli.workflows import Step
from handbell.domain.rules import INLINE, Rule, mcp_name
from handbell.text.templating import render

_PROGRAMS = {"bun": "bun", "bunx": "bun", "claude": "claude"}
_INSTALLS = {
    "bun": re.compile(r"setup-bun|bun\.(sh|com)/install|\b(install|i|add)\b.* bun\b|\b(mise|asdf|devbox|nix)\b"),
    "claude": re.compile(r"@anthropic-ai/claude-code|claude\.ai/install|setup-claude|install\b.* claude-code\b"),
}
_IN_PROSE = re.compile(
    r"(?<![\w@/.-])(bunx\b|bun(?= (?:run|test|install|add|build|x|i)\b| \S+\.[cm]?[jt]sx?\b)|(?<=`)bun(?= )"
    r"|claude(?= (?:-p|--[a-z]+|mcp|plugin)\b))"
)
_SETS_AUTHOR = re.compile(r"user\.(name|email)|GIT_(AUTHOR|COMMITTER)_|git-user|configure-git|setup-git", re.IGNORECASE)


def changes(case: Case, step: Step) -> list[str]:
    """`step` is as it was written, whereas `case` has switched."""
    facts = {"starts_programs": _may_start_other_programs(case), "comments_inline": case.policy.server(INLINE)}
    return render("cli/switching.txt", case=case, step=step, is_v0=is_v0(step), mcp_name=mcp_name, **facts).splitlines()


def _may_start_other_programs(case: Case) -> bool:
    """git, gh and the programs that only read do not count, since they work with a placeholder."""
    programs = set(map(_program_of, case.bash_rules)) - {"git", "gh"}
    runs_others = any(not ShellCommand([program]).only_reads for program in programs)
    starts_server = any("command" in (server.config or {}) for server in case.policy.servers)
    return runs_others or starts_server or case.allows("docker") or not case.rules_are_known


def missing_programs(case: Case) -> Iterator[Diagnostic]:
    """One for each input and program, since one step installs it for all of its uses."""
    missing = (use for use in _uses(case) if _is_missing(use[2], case.step.earlier))
    for name, user, word in {(use[0], _PROGRAMS[use[2]]): use for use in missing}.values():
        yield finding(f"no_{_PROGRAMS[word]}", name=name, user=user, word=word)


def later_steps(step: Step) -> Iterator[Diagnostic]:
    """Those up to the job's next agent, whose own check covers the rest."""
    before = list(step.earlier)
    for later in takewhile(lambda later: later.action == "other", step.later):
        before.append(later)
        for word in _programs_in(later.run):
            if _is_missing(word, before):
                yield later.locate(finding(f"no_{_PROGRAMS[word]}", name="", user="This later step", word=word))
        commits = any(command.action == "git commit" for command in split_commands(later.run))
        if commits and not step.is_base and not any(_SETS_AUTHOR.search(one.text) for one in before):
            yield later.locate(finding("no_git_author"))
        ids = {one.id.lower() for one in later.earlier}
        yield from (later.locate(finding("no_such_step", id=one)) for one in later.steps_read if one.lower() not in ids)


def _uses(case: Case) -> Iterator[tuple[str, str, str]]:
    """The input to point at, who runs a program, and the program."""
    for name, text in instructions(case):
        yield from ((name, "The prompt", word) for word in _IN_PROSE.findall(text))
    for named in case.request.named:
        if named.rule.tool == "Bash":
            yield named.source, f"The rule `{named.rule}`", _program_of(named.rule)
    for server in case.policy.servers:
        yield "claude_args", f"The MCP server `{server.name}`", str((server.config or {}).get("command"))
    yield from (("verify", "`verify`", word) for word in _programs_in(case.inputs.verify))
    for name, settings in (("settings", case.request.settings), ("", case.request.project.settings)):
        for line in _commands_in(settings.get("hooks")):
            yield from ((name, "A hook", word) for word in _programs_in(line))


def _program_of(rule: Rule) -> str:
    return re.split(r"[\s:*]", rule.scope or "", maxsplit=1)[0]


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
