"""The inputs of the reference action's v0, which v1 ignores without a word. Standard library only."""


RETIRED: dict[str, str] = {
    "mode": "Remove it: a `prompt` selects agent mode, and `track_progress` selects tag mode.",
    "direct_prompt": "Use `prompt`.",
    "override_prompt": "Use `prompt`.",
    "custom_instructions": "Use `instructions`.",
    "model": "Use `--model` in `claude_args`.",
    "anthropic_model": "Use `--model` in `claude_args`.",
    "fallback_model": "Use `--fallback-model` in `claude_args`.",
    "max_turns": "Use `--max-turns` in `claude_args`.",
    "allowed_tools": "Use `--allowedTools` in `claude_args`.",
    "disallowed_tools": "Use `--disallowedTools` in `claude_args`.",
    "mcp_config": "Use `--mcp-config` in `claude_args`.",
    "claude_env": "Use `env` in `settings`.",
}
