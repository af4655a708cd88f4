"""Builds execution files in the shape that Claude Code gives them."""

from dataclasses import dataclass, field

from handbell.domain.rules import DEFAULT_TOOLS

SIX_TOOLS = ["Bash", "Edit", "Glob", "Grep", "Read", "Write"]


@dataclass
class Transcript:
    tools: list[str] = field(default_factory=lambda: SIX_TOOLS)
    servers: dict[str, str] = field(default_factory=dict)

    def __post_init__(self):
        servers = [{"name": name, "status": status} for name, status in self.servers.items()]
        init = {"session_id": "s-1", "model": "claude-opus", "cwd": "/work", "tools": self.tools}
        self.messages = [{"type": "system", "subtype": "init", "mcp_servers": servers, **init}]
        self.denials = []

    def say(self, text):
        return self._respond({"type": "text", "text": text})

    def call(self, tool, output="ok", *, failed=False, parent=None, **arguments):
        use = {"type": "tool_use", "id": f"toolu_{len(self.messages)}", "name": tool, "input": arguments}
        self._respond(use, parent)
        answer = {"type": "tool_result", "tool_use_id": use["id"], "content": output, "is_error": failed}
        self.messages.append({"type": "user", "message": {"content": [answer]}, "parent_tool_use_id": parent})
        return self

    def deny(self, tool, output="This command requires approval", **arguments):
        self.denials.append({"tool_name": tool, "tool_use_id": f"toolu_{len(self.messages)}", "tool_input": arguments})
        return self.call(tool, output, failed=True, **arguments)

    def end(self, subtype="success", *, cost=0.25, seconds=42, answer="Done."):
        usage = {"inputTokens": 400, "cacheReadInputTokens": int(cost * 600_000), "outputTokens": int(cost * 8_000)}
        self.messages.append(
            {
                "type": "result",
                "subtype": subtype,
                "is_error": subtype != "success",
                "result": answer,
                "duration_ms": seconds * 1000,
                "total_cost_usd": cost,
                "modelUsage": {"claude-opus": usage | {"cacheCreationInputTokens": 20_000}},
                "permission_denials": self.denials,
            }
        )
        self.denials = []
        return self

    def _respond(self, block, parent=None):
        message = {"id": f"msg_{len(self.messages)}", "content": [block], "usage": {"input_tokens": 1200}}
        self.messages.append({"type": "assistant", "message": message, "parent_tool_use_id": parent})
        return self


def converging():
    run = Transcript().call("Grep", pattern="add").call("Read", "return a - b", file_path="/work/calc.py")
    run.call("Edit", file_path="/work/calc.py").deny("Bash", command="npm test -- --token=private")
    return run.say("Fixed `add`.").end(answer="Fixed `add`.").messages


def wandering():
    tools = ["Task" if tool == "Agent" else tool for tool in DEFAULT_TOOLS]
    run = Transcript([*tools, "Glob", "Grep", "mcp__docs__search", "mcp__docs__fetch"], {"docs": "connected"})
    for step in range(12):
        run.call("Agent", prompt=f"Explore {step}").call("Read", parent="toolu_1", file_path=f"/work/{step}.py")
        run.call("mcp__docs__search", query=step).call("Read", file_path="/work/calc.py")
        run.call("Grep", pattern=step).call("Bash", command=f"ls {step}")
    return run.end("error_max_turns", cost=4.1, seconds=610).messages
