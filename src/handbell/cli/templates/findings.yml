# What `check`, `migrate` and `try` can find, by the name that `diagnostics.finding` is given. Each value is a Jinja template.
#
#   level   `error` or, by default, `warning`
#   rank    the place among warnings: `any_command`, `risk`, `breaks`, `prompt`, `other` (the default) or `untried`
#   about   the input whose line is pointed at, `permissions:`, or by default the step itself

# A file that GitHub would not accept either

file_too_large:
  level: error
  cause: The file is over {{ limit | plural("byte") }}.
  remedy: Is it a workflow?
not_utf8:
  level: error
  cause: The file is not plain UTF-8 text.
  remedy: Save it as UTF-8.
not_yaml:
  level: error
  cause: "This is not valid YAML: {{ problem }}."
  remedy: Check the indentation and the quotes at and before that line.
repeated_key:
  level: error
  cause: "`{{ name }}` is given twice."
  remedy: Keep one of the two.
not_text:
  level: error
  cause: A list or a mapping stands where GitHub accepts only text.
  remedy: Put `|` after the colon to make a text of it.
no_jobs:
  level: error
  cause: There are no `jobs`.
  remedy: Name a workflow, or add its jobs.
step_is_text:
  level: error
  cause: This step is text, not keys with values.
  remedy: Put a plain space after each colon.

# Inputs and events

unknown_input:
  about: "{{ name }}"
  cause: There is no input `{{ name }}`, so it has no effect.
  remedy: "{{ suggestion or 'Remove it.' }}"
two_prompts:
  level: error
  about: prompt_file
  cause: Both `prompt` and `prompt_file` are given.
  remedy: Keep one.
no_event:
  level: error
  cause: The workflow names no event, so it never runs.
  remedy: Add `on:` at the top.
never_runs:
  level: error
  about: "{{ retired | join }}"
  cause: >-
    The agent never runs: {{ (retired | names) ~ " is retired" if retired else "there is no `prompt`" }}, and no event of
    this workflow can carry a mention.
  remedy: "{{ 'Rename it to `prompt`.' if retired else 'Add a `prompt`.' }}"
no_such_step:
  rank: risk
  cause: "This later step reads `steps.{{ id }}`, but no step before it has that `id`, so the value is always empty."
  remedy: "Add `id: {{ id }}` to the step that is meant."
tools_differ:
  about: claude_args
  cause: >-
    The tools differ between events:
    {% for event, tools in lacking %}{{ event }} lacks {{ tools | join(", ") }}{{ "." if loop.last else "; " }}{% endfor %}
  remedy: List in `--allowedTools` what the prompt needs, or keep events apart with an `if` or a step each.
sandbox_needs_linux:
  level: error
  about: sandbox
  cause: "`sandbox` is true, and the job does not run on Linux."
  remedy: Use a Linux runner.

# Custom tools

tool_defined_twice:
  level: error
  cause: The tool `{{ name }}` is defined twice.
  remedy: Rename one of the two.
tool_without_docstring:
  level: error
  cause: The tool `{{ name }}` has no docstring.
  remedy: Tell the agent there what it is for.
tool_without_code:
  level: error
  about: tools
  cause: "`{{ name }}` in `tools` has no `run`, and no function in .handbell/tools has that name."
  remedy: Add `run`, or fix the name.

# The prompt

hidden_mention:
  rank: prompt
  about: prompt
  cause: With a `prompt` and no `track_progress`, the model is not shown the words of whoever asked for it.
  remedy: To have it do what they ask, move the text from `prompt` to `instructions`, or set `track_progress`.
not_allowed: &not_allowed
  rank: prompt
  about: "{{ name }}"
  cause: The prompt uses `{{ used }}`, which the agent is not allowed.
  remedy: Add `{{ rule }}` to `--allowedTools`, or reword the prompt.
denied:
  <<: *not_allowed
  remedy: Drop the rule that denies it, or reword the prompt.
unsupported:
  <<: *not_allowed
  remedy: "{{ why }}"

# What a step needs from its job

no_checkout: &no_checkout
  cause: No earlier step checks the repository out for the agent.
  remedy: "Add `- uses: actions/checkout@v6` before this step."
no_checkout_in_tag_mode:
  <<: *no_checkout
  level: error
  cause: No earlier step checks the repository out, as tag mode needs.
no_model_credential:
  cause: The step has no credential for the model, so it fails unless its runner or an earlier step sets one.
  remedy: "Give `anthropic_api_key: {% raw %}${{ secrets.ANTHROPIC_API_KEY }}{% endraw %}`."
untried_oauth_token:
  rank: untried
  about: claude_code_oauth_token
  cause: >-
    handbell has never been run with a subscription's OAuth token, and Anthropic's terms tell products built on the
    Agent SDK to use API keys.
  remedy: Watch the first run. Or give `anthropic_api_key` in its place, which is the sure way.
untried_exchange:
  rank: untried
  cause: The step gets its GitHub token from Anthropic's hosted exchange, against which handbell has never been run.
  remedy: >-
    Watch the first run. Or give `github_app_id` and its key, or
    `github_token: {% raw %}${{ github.token }}{% endraw %}`, with which the job's `permissions` apply and CI on the
    agent's pushes waits for a maintainer's approval.
forge_without_apps:
  level: error
  cause: The step has no `github_token`. {{ why }}
  remedy: "Give `github_token: {% raw %}${{ github.token }}{% endraw %}`, or a personal token."
forge_without_api_commits:
  level: error
  about: use_commit_signing
  cause: "{{ why }}"
  remedy: Set `ssh_signing_key` instead.
forge_without_identity_tokens:
  level: error
  about: anthropic_federation_rule_id
  cause: Federation needs an identity token.
  remedy: "{{ why }}"
exchange_without_id_token:
  level: error
  about: "permissions:"
  cause: "The step has no `github_token`, and the job lacks `id-token: write`."
  remedy: "Give `github_token: {% raw %}${{ github.token }}{% endraw %}`, or add `id-token: write` to use the Claude app."
federation_without_id_token:
  level: error
  about: "permissions:"
  cause: Federation needs an identity token.
  remedy: "Add `id-token: write` to `permissions`."
cannot_run_command: &cannot_write
  about: "permissions:"
  cause: "The job's token lacks `{{ scope }}: write`, which the allowed `{{ command }}` needs."
  remedy: "Add `{{ scope }}: write` to `permissions`."
cannot_comment:
  <<: *cannot_write
  level: error
  cause: "The job's token lacks `{{ scope }}: write`, which the tracking comment needs."
cannot_push:
  <<: *cannot_write
  cause: "The job's token lacks `{{ scope }}: write`, which pushing the agent's changes needs."
cannot_open_pull_request:
  <<: *cannot_write
  level: error
  cause: "The job's token lacks `{{ scope }}: write`, which `create_pull_request` needs."
cannot_comment_inline:
  <<: *cannot_write
  cause: "The job's token lacks `{{ scope }}: write`, which an inline comment needs."
cannot_read_ci:
  about: "permissions:"
  cause: >-
    The job's token lacks {{ lacking | names }}. In a private repository the agent then cannot read all of CI, and
    `gh pr view` can fail.
  remedy: Add {{ lacking | names }} to `permissions`.

# Settings that work, at a price that their author may not know

outsiders_without_token:
  about: allowed_non_write_users
  cause: "`allowed_non_write_users` has no effect without `github_token`."
  remedy: Give both.
outsiders_run_any_command:
  rank: any_command
  about: allowed_non_write_users
  cause: >-
    People without write access can start an agent that may run any command{{ ", by " ~ rules | names if rules }}.
  remedy: Allow only the few commands that the task needs.
any_command_without_sandbox:
  rank: any_command
  about: claude_args
  cause: >-
    By {{ rules | names }} the agent can run any command, with the job's secrets and no sandbox, in a run where it may
    read what a stranger wrote.
  remedy: "Set `sandbox: true`, or allow only the few commands that the task needs."
permissions_bypassed:
  rank: any_command
  about: "{{ name }}"
  cause: Permissions are bypassed, so any text that misleads the agent can run any command.
  remedy: List the tools that the task needs in `--allowedTools` instead.
write_all:
  rank: risk
  about: "permissions:"
  cause: "`write-all` gives the job's token every permission."
  remedy: List the few that the job needs.
outsiders_text_in_prompt:
  rank: risk
  about: prompt
  cause: "`{{ expression }}` puts text that an outsider may have written into the prompt as your orders."
  remedy: Give the number of the thread or the run, and let the agent read it. `track_progress` gives it a sanitised thread.
fork_checked_out:
  rank: any_command
  about: ref
  cause: On `{{ event }}` this may check out a fork's code, which the agent may run with the job's power.
  remedy: Allow less, or exclude forks with an `if`.
show_full_output:
  rank: risk
  about: show_full_output
  cause: "`show_full_output` logs every file that the agent reads."
  remedy: Use it only to debug.
bypass_relay:
  rank: risk
  about: bypass_relay
  cause: "`bypass_relay` hands the agent a real credential."
  remedy: Remove it unless the relay fails.
secret_written_out:
  rank: risk
  about: "{{ name }}"
  cause: "`{{ name }}` is written out in the workflow."
  remedy: If it is a real one, revoke it and use a secret.

# What breaks on switching

no_bun: &not_installed
  rank: breaks
  about: "{{ name }}"
  cause: "{{ user }} runs `{{ word }}`, which claude-code-action installs and handbell does not."
  remedy: "Unless your runner has it, add `- uses: oven-sh/setup-bun@v2` before the agent's step."
no_claude:
  <<: *not_installed
  remedy: Unless your runner has it, install Claude Code in a step before the agent's.
no_git_author:
  rank: breaks
  cause: This later step commits, and handbell leaves no author in git's settings.
  remedy: Set `user.name` and `user.email` in it.
input_of_v0:
  rank: breaks
  about: "{{ name }}"
  cause: "`{{ name }}` works in claude-code-action's v0, and is retired in handbell."
  remedy: Switch with `handbell migrate`.
false_becomes_true:
  rank: breaks
  about: "{{ name }}"
  cause: claude-code-action reads `{{ text }}` as false, and handbell as true.
  remedy: Write `true` or `false`.
writes_are_limited:
  rank: breaks
  about: allowed_non_write_users
  cause: For someone without write access, handbell lets only the first {{ limit }} writes pass.
  remedy: If the task needs more, set `max_writes`.

# What `migrate` leaves to the user in a step that it has switched

inputs_take_effect:
  rank: breaks
  cause: "These inputs were ignored so far, and their replacements take effect: {{ inputs | names }}."
  remedy: Remove any that is out of date.
timeout_takes_effect:
  rank: breaks
  about: timeout_minutes
  cause: "`timeout_minutes` was ignored so far, and now ends the run."
  remedy: Raise or remove it if runs take longer.
taken_for_v0:
  rank: breaks
  cause: Neither `uses` nor a comment on its line names a version. The step has the inputs of v0, so it was taken for v0.
  remedy: If it ran v1, which ignores them, check that you want them in force.
track_progress_added:
  about: track_progress
  cause: "`track_progress` was added, because v0 gave this prompt the thread, the editing tools and a comment."
  remedy: Remove it if the prompt needs none of those.
no_unasked_edits:
  rank: breaks
  about: prompt
  cause: v0 let the agent edit files unasked, and agent mode does not.
  remedy: If the task needs them, add `--allowedTools Edit,Write` to `claude_args`.
ignored_prompt:
  rank: breaks
  about: "{{ name }}"
  cause: "`{{ name }}` has no effect today, and as `prompt` it would change when and why the agent runs."
  remedy: Remove it, or move its text to `instructions` or `prompt`.
ignored_grant:
  rank: breaks
  about: "{{ name }}"
  cause: "`{{ name }}` has no effect today, and its replacement would serve people without write access."
  remedy: Remove it, unless you mean that. {{ replacement }}
expression_in_quotes:
  rank: breaks
  about: claude_args
  cause: An expression from `{{ name }}` now stands between single quotes in `claude_args`.
  remedy: Make sure that its value has no single quote.
no_longer_pinned:
  cause: The step was pinned to a commit, and no longer is.
  remedy: Write a commit of handbell after the `@`.
local_action_without_checkout:
  rank: breaks
  cause: "`{{ uses }}` is not there until a step has checked the repository out."
  remedy: "Add `- uses: actions/checkout@v6` before it."

# Why `migrate` leaves a step as it is. `check` warns of these too.

left_as_it_is:
  level: error
  about: "{{ why.about }}"
  cause: Left as it is. {{ why.cause }}
  remedy: "{{ why.remedy }}"
allowed_domains:
  about: experimental_allowed_domains
  cause: "`experimental_allowed_domains` limits the network, and handbell would ignore it."
  remedy: "Replace it with `sandbox: true` and `allowed_hosts`, where `.name` is written `*.name`."
input_of_v1:
  about: "{{ name }}"
  cause: v0 ignores `{{ name }}`, and handbell would not.
  remedy: Remove it, or name `@v1`.
unknown_mode:
  about: mode
  cause: "`mode: {{ mode }}` has no exact counterpart."
  remedy: "Remove it. Give a `prompt`, with `track_progress: true` for the thread and a comment."
unclear_task:
  about: mode
  cause: It is not clear what the step's task is.
  remedy: Give it as one `direct_prompt`.
prompt_waits_for_mention:
  about: override_prompt
  cause: "`override_prompt` waits for a mention, and `prompt` would not."
  remedy: Make it `custom_instructions`, or `direct_prompt` to run unasked.
variable_in_prompt:
  about: override_prompt
  cause: "`{{ variable }}` would no longer be filled in."
  remedy: Write an expression such as `{% raw %}${{ github.event.pull_request.number }}{% endraw %}` in its place.
two_instructions:
  about: custom_instructions
  cause: Both `custom_instructions` and `instructions` are given.
  remedy: Keep the second.
expression_in_system_prompt:
  about: "{{ name }}"
  cause: "`{{ name }}` holds an expression, and a quote in its value would end it in `claude_args`."
  remedy: Move it to the step's `env`, as `INPUT_{{ name | upper }}`.
unreadable_arguments:
  about: claude_args
  cause: "{{ problem.cause }}"
  remedy: "{{ problem.remedy }}"
words_before_flags:
  about: claude_args
  cause: "`claude_args` starts with words that belong to no flag, and a flag before them would take them."
  remedy: Remove them.
env_line_not_plain: &env
  about: claude_env
  cause: "`claude_env` has a line that is not a plain `NAME: value`."
  remedy: Move the variables to `env` in `settings`, or to the step's `env`.
env_expression_beside_settings:
  <<: *env
  cause: "`claude_env` holds an expression, and the step has `settings`."
env_partly_expression:
  <<: *env
  cause: A value in `claude_env` is partly an expression.
shared_anchor:
  cause: This step cannot be edited without changing something else, which shares an anchor or a line with it.
  remedy: Write the step out in full, with each input on a line of its own.

# Why `try` cannot start or finish

no_repository:
  cause: "{{ root }} is not a git repository with a commit."
  remedy: Run this in the repository whose workflow you want to rehearse, or see `handbell try --demo`.
no_key:
  cause: A rehearsal uses the real model, and neither ANTHROPIC_API_KEY nor CLAUDE_CODE_OAUTH_TOKEN is set.
  remedy: "Set one of them: `claude setup-token` makes the second. `--demo` and `--scripted` need neither."
no_step:
  cause: No step in {{ place }} uses handbell or claude-code-action.
  remedy: "`handbell init` writes a workflow."
no_step_of_that_name:
  cause: No step has that `--job` and `--step`.
  remedy: |-
    There are:{% for step in steps +%}
      {{ step.label }}, on {{ step.events | join(", ") }}{% endfor %}
no_step_starts:
  cause: |-
    This `{{ event }}` event starts no step:{% for selected in nearest +%}
      {{ selected.step.label }}: {{ selected.why_not }}{% endfor %}
  remedy: Describe an event that does, with `--issue`, `--comment`, `--pr`, `--label`, `--event` or `--payload`.
several_steps_start:
  cause: |-
    The event starts several steps:{% for step in steps +%}
      {{ step.label }}, on {{ step.events | join(", ") }}{% endfor %}
  remedy: Choose one by naming its workflow file, or with `--job` or `--step`.
other_event:
  cause: These options make the event `{{ made }}`, not `{{ named }}`.
  remedy: Leave out `--event`, or describe the event with `--payload`.
no_such_branch:
  cause: The checkout has no branch `{{ branch }}`.
  remedy: Fetch it, or name another with `--base`.
no_changes:
  cause: The checkout has no changes against `{{ base }}`, so there is no pull request to make.
  remedy: Switch to the branch that has them, or name another `--base`.
pull_request_conflicts:
  cause: The pull request conflicts with its base, so GitHub would start no `{{ event }}` workflow.
  remedy: Merge the base into it first.
no_such_thread:
  cause: "`issue_number` is {{ number }}, and the local GitHub has no such issue or pull request."
  remedy: "{{ 'Make it ' ~ local[0] ~ '.' if local else 'Give its URL and `--event`, or `--issue` or `--pr`.' }}"
payload_is_no_object:
  cause: "{{ file }} does not hold a JSON object."
  remedy: Give the payload of a webhook event.
payload_without_event:
  cause: "{{ file }} does not show which event it belongs to."
  remedy: Name the event with `--event`.
no_thread_address:
  cause: "{{ url }} is not the address of an issue or pull request."
  remedy: Give one such as https://github.com/OWNER/REPO/issues/7.
no_token:
  cause: There is no token for {{ host }}.
  remedy: Run `gh auth login`, or set {{ variable }}.
unreadable_thread:
  cause: "{{ address.repository }}#{{ address.number }} cannot be read. {{ error.cause }}"
  remedy: Check the address, and that the account in `gh auth status` can see it.
no_such_comment:
  cause: The thread has no comment {{ post }}.
  remedy: Copy its link again, or drop the `#` part.
copy_failed:
  cause: "git could not make the rehearsal's copy: {{ said }}"
  remedy: Fetch the commits that the event and the workflow name.
unwritable:
  cause: "{{ error.filename }} cannot be written: {{ error.strerror }}."
  remedy: Name another file.
