"""A call of a tool, the programs that it runs, and what kind of work it was."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import dropwhile, takewhile
from typing import Any

from handbell.domain.write import PUBLICATIONS, kind_of

_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)
      | <<<|(?P<heredoc><<-?[ \t]*\\?["']?(?P<ending>[\w.-]+)["']?)
      | (?P<redirect>[\d&]?>[>|]?&?|\d?<&?(?!\())
      | (?P<opens>[$<]?\()|(?P<closes>\))|(?P<separator>&&|\|\||[;&|\n])
      | \\\n
      | (?P<word>(?>(?:'[^']*+'?|`[^`]*+`?
                  |"(?>(?:\$\(cat\ <<-?'?(?P<inner>\w+).*?(?:\n\s*+(?P=inner)\b|\Z)|\\.|[^"\\])*)"?
                  |\\.|\$(?!\()|[^\s;&|()<>$'"`\\])+))""",
    re.VERBOSE | re.DOTALL,
)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_PROGRAM = re.compile(r"[\w./+-]{1,60}")
_SUBCOMMAND = re.compile(r"-[cm]|[A-Za-z.][\w./:-]{0,59}")
_PREAMBLE = re.compile(r"if|then|elif|else|while|until|do|!|\{|time|nohup|nice|env|timeout|\d+[smh]?")
_NO_PROGRAM = {"for", "case", "esac", "done", "fi"}
# How many words name the action, where that is more than one.
_DEPTH = {
    **dict.fromkeys(("git", "npm", "npx", "pnpm", "yarn", "bun", "bunx", "deno", "node", "make", "just", "cargo"), 2),
    **dict.fromkeys(("go", "uv", "uvx", "pip", "pip3", "poetry", "python", "python3", "bash", "sh", "bundle"), 2),
    **dict.fromkeys(("docker", "kubectl", "helm", "terraform", "dotnet", "mvn", "gradle", "./gradlew", "gh api"), 2),
    **dict.fromkeys(("xargs", "sudo"), 2),
    **dict.fromkeys(("gh", "aws", "npm run", "pnpm run", "pnpm exec", "yarn run", "bun run", "uv run", "uv pip"), 3),
    **dict.fromkeys(("poetry run", "bundle exec", "docker compose", "python -m", "python3 -m"), 3),
}
_READS = re.compile(
    r"(cd|ls|pwd|cat|head|tail|wc|grep|rg|find|sed|sort|uniq|cut|tr|diff|echo|printf|true|test|which|stat"
    r"|git (status|log|diff|show|blame|branch|ls-files|rev-parse|grep))"
)
_READS_GITHUB = re.compile(r"gh (\w+ (view|list|diff|checks|status)|search \w+)")
_WRITES = re.compile(r"tee|patch|git (apply|mv|rm)")
_FIND_ACTIONS = {"-delete", "-exec", "-execdir"}
_SENDS_DATA = re.compile(r"-[fFd]|--(field|raw-field|input|data)|(-X|--method=)?POST$")
READING_TOOLS = {"Read", "Glob", "Grep", "LS", "NotebookRead", "WebFetch", "WebSearch", "ToolSearch"}
EDITING_TOOLS = {"Edit", "Write", "MultiEdit", "NotebookEdit"}
MANY_REPEATS = 3

_REPLYING_TOOLS = {"StructuredOutput", "TodoWrite", "mcp__github_inline_comment__resolve_thread"}
_READING_SERVER_TOOL = re.compile(r"mcp__.*__((get|list|search|read|download)(_.*)?|.*_read)")


@dataclass
class ShellCommand:
    words: list[str] = field(default_factory=list)
    writes_to_file: bool = False

    @property
    def action(self) -> str:
        """The program with its subcommand, such as `npm test`; empty if it has no plain name."""
        words = list(dropwhile(lambda word: _PREAMBLE.fullmatch(word) or _ASSIGNMENT.match(word), self.words))
        if not words or words[0] in _NO_PROGRAM or not _PROGRAM.fullmatch(words[0]):
            return ""
        if words[:2] == ["git", "-C"]:
            del words[1:3]
        depth = _DEPTH.get(" ".join(words[:2])) or _DEPTH.get(words[0], 1)
        return " ".join([words[0], *takewhile(_SUBCOMMAND.fullmatch, words[1:depth])])

    @property
    def pattern(self) -> str:
        """What a `Bash(…)` rule must hold to match it."""
        if self.words[:2] == ["git", "-C"]:
            return f"git -C * {self.action.removeprefix('git').strip()}*"
        settings = takewhile(lambda word: word == "env" or _ASSIGNMENT.match(word), self.words)
        lead = "".join(re.sub(r"(?s)=.*", "=*", word) + " " for word in settings)
        return f"{lead}{self.action}*" if lead else f"{self.action}:*"

    @property
    def edits(self) -> bool:
        in_place = self.action == "sed" and any(word.startswith(("-i", "--in-place")) for word in self.words)
        return in_place or self.writes_to_file or bool(_WRITES.fullmatch(self.action))

    @property
    def only_reads(self) -> bool:
        """Claude Code runs such a command without a rule."""
        return bool(_READS.fullmatch(self.action)) and not self.edits and _FIND_ACTIONS.isdisjoint(self.words)

    @property
    def reads_github(self) -> bool:
        return bool(_READS_GITHUB.fullmatch(self.action))

    @property
    def publishes(self) -> bool:
        operations = [self.action.removeprefix("gh ")] if self.action.startswith(("gh pr ", "gh issue ")) else []
        if self.action.startswith(("gh api", "curl")) and any(map(_SENDS_DATA.match, self.words)):
            operations = [f"POST {word}" for word in self.words if "/" in word and "=" not in word]
            operations += re.findall(r"(\w+)\(\s*input\b", " ".join(self.words))
        return any(kind_of(operation) in PUBLICATIONS for operation in operations)


def split_commands(line: str) -> list[ShellCommand]:
    """The simple commands of a line, those in pipes and substitutions included. It knows only the common grammar."""
    commands = [ShellCommand()]
    open_commands = commands.copy()  # the innermost last
    heredocs: list[str] = []
    redirect, position = "", 0
    while token := _TOKEN.search(line, position):
        position = token.end()
        if token["word"] and redirect:
            to_file = redirect.endswith((">", "|")) and not token["word"].startswith(("/dev/", "/tmp/"))
            open_commands[-1].writes_to_file |= to_file
        elif token["word"]:
            open_commands[-1].words.append(token["word"])
        elif token["heredoc"]:
            heredocs.append(token["ending"])
        elif token["closes"] and len(open_commands) > 1:
            open_commands.pop()
        elif token["opens"] or token["separator"]:
            if token["separator"]:
                open_commands.pop()
            commands.append(ShellCommand())
            open_commands.append(commands[-1])
        while token[0] == "\n" and heredocs:
            position = _end_of_heredoc(line, position, heredocs.pop(0))
        redirect = token["redirect"]
    return [command for command in commands if command.action]


def _end_of_heredoc(line: str, start: int, delimiter: str) -> int:
    ending = re.compile(rf"^\t*{re.escape(delimiter)}$", re.MULTILINE).search(line, start)
    return ending.end() if ending else len(line)


class Activity(StrEnum):
    """A turn that did several of these is shown as the first."""

    EDIT = "edit"
    DENIED = "denied"
    SUBAGENT = "subagent"
    RUN = "run"
    READ = "read"
    REPLY = "reply"


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    tool: str
    arguments: Mapping[str, Any]
    turn: int  # of the main agent, from 0
    by_subagent: bool = False
    output: str = ""
    failed: bool = False
    denied: bool = False

    @cached_property
    def commands(self) -> list[ShellCommand]:
        return split_commands(self.argument("command")) if self.tool == "Bash" else []

    def argument(self, name: str) -> str:
        return str(self.arguments.get(name, ""))

    @property
    def publishes(self) -> bool:
        """Whether it posts words where people read them."""
        by_name = self.tool.startswith("mcp__") and kind_of(self.tool.rpartition("__")[2]) in PUBLICATIONS
        return by_name or any(command.publishes for command in self.commands)

    @property
    def tries_to_edit(self) -> bool:
        return self.tool in EDITING_TOOLS or any(command.edits for command in self.commands)

    @cached_property
    def activity(self) -> Activity:
        if self.denied:
            return Activity.DENIED
        if self.tries_to_edit and not self.failed:
            return Activity.EDIT
        if self.tool == "Agent":
            return Activity.SUBAGENT
        if self.publishes or self.tool in _REPLYING_TOOLS:
            return Activity.REPLY
        if self.commands:
            reads = all(command.only_reads or command.reads_github for command in self.commands)
        else:
            reads = self.tool in READING_TOOLS or bool(_READING_SERVER_TOOL.fullmatch(self.tool))
        return Activity.READ if reads else Activity.RUN


class Repeats:
    """Counts identical calls. After a new edit the same call can give a new answer, so the count starts again."""

    def __init__(self) -> None:
        self._counts = Counter[str]()

    def count(self, call: ToolCall) -> int:
        key = json.dumps([call.tool, {**call.arguments, "description": ""}], sort_keys=True)
        if call.activity is Activity.EDIT and key not in self._counts:
            self._counts.clear()
        self._counts[key] += 1
        return self._counts[key]
