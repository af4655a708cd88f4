"""The tool policy as a table for the log."""

from collections.abc import Iterator

from handbell.domain.policy import ToolPolicy
from handbell.domain.rules import mcp_name

_EFFECTS = {
    "allow": "Approved in advance",
    "inherited": "Approved while it is in use",
    "deny": "Denied",
    "ask": "Denied, since nobody can be asked",
    "ignored": "Ignored, unless `settings` names the file",
}


def describe_policy(policy: ToolPolicy) -> str:
    sections = {
        "Offered": list(offered(policy)),
        "Left out": [(offer.name, offer.reason) for offer in policy.left_out],
    }
    width = max((len(name) for rows in sections.values() for name, _ in rows), default=0)
    lines = []
    for title, rows in sections.items():
        if rows:
            lines += [f"{title}:", *(f"  {name:<{width}}  {reason}" for name, reason in rows)]
    lines.append(f"Permission mode: {policy.permission_mode}")
    for effect, title in _EFFECTS.items():
        by_source: dict[str, list[str]] = {}
        for entry in policy.rules:
            if entry.effect == effect:
                by_source.setdefault(entry.source, []).append(str(entry.rule))
        lines += (f"{title} ({source}): {', '.join(rules)}" for source, rules in by_source.items())
    return "\n".join(lines)


def offered(policy: ToolPolicy) -> Iterator[tuple[str, str]]:
    """Each tool with its reason. A server stands for its tools where they are not known before it starts."""
    yield from ((offer.name, offer.reason) for offer in policy.tools)
    for server in policy.servers:
        for tool in server.tools or (None,):
            yield mcp_name(server.name, tool), server.reason
