# Written by `make generate` from scripts/templates/action.yml.jinja and the tables in src/handbell/domain.
name: handbell
description: Claude Code as a teammate on GitHub issues and pull requests.
branding:
  icon: bell
  color: yellow

inputs:
  prompt:
    description: "What to do. Selects agent mode; with `track_progress`, tag mode's task."
  instructions:
    description: "Standing instructions that, unlike `prompt`, keep mention behaviour."
  trigger_phrase:
    description: "The text that summons the agent."
    default: "@claude"
  assignee_trigger:
    description: "A login whose assignment to an issue or pull request starts a run."
  label_trigger:
    description: "A label that starts a run when put on an issue or pull request."
    default: "claude"
  track_progress:
    description: "Run a `prompt` in tag mode, with the thread and a tracking comment."
    default: "false"
  issue_number:
    description: "The issue or pull request that a run with a `prompt` is about, on any event."
  skip_unchanged:
    description: "Skip a push that leaves a pull request's diff as it was when this job last finished a run on it."
    default: "false"
  allowed_bots:
    description: "Bots that may start a run, or `*` for all."
  allowed_non_write_users:
    description: "Users without write access who may start a run, or `*` for all. Needs `github_token`."
  include_comments_by_actor:
    description: "Show the agent only these authors' comments. `*[bot]` means all bots."
  exclude_comments_by_actor:
    description: "Hide these authors' comments from the agent. `*[bot]` means all bots."
  base_branch:
    description: "Where new branches start. Empty means the default branch."
  branch_prefix:
    description: "The start of every branch name that handbell makes."
    default: "claude/"
  branch_name_template:
    description: "A name for new branches, from `{{prefix}}`, `{{entityType}}`, `{{entityNumber}}`, `{{timestamp}}`, `{{sha}}`, `{{label}}` and `{{description}}`."
  bot_name:
    description: "The name on commits. Empty means the token's own account."
  bot_id:
    description: "The account id in the commits' address. Empty means the token's own account."
  use_commit_signing:
    description: "Commit through GitHub's API, so that GitHub signs the commits."
    default: "false"
  ssh_signing_key:
    description: "A private SSH key that signs the commits. Wins over `use_commit_signing`."
  create_pull_request:
    description: "Open a pull request for a new branch: `true` or `draft`."
    default: "false"
  protected_paths:
    description: "Patterns as in `.gitignore`, by line or comma. A change to one is never pushed, and comes as a patch."
  max_writes:
    description: "How many writes the agent may make to GitHub, pushes and the tracking comment aside. Empty means 20 for someone without write access, and otherwise no limit."
  github_token:
    description: "The token for GitHub. Empty means an app's token."
  github_app_id:
    description: "The id or client id of your own GitHub App."
  github_app_private_key:
    description: "The private key of your own GitHub App."
  additional_permissions:
    description: "More permissions for an app's token, one `name: level` a line."
  anthropic_api_key:
    description: "An Anthropic API key."
  claude_code_oauth_token:
    description: "A token from `claude setup-token`."
  anthropic_federation_rule_id:
    description: "The workload identity federation rule."
  anthropic_organization_id:
    description: "The organization for federation."
  anthropic_service_account_id:
    description: "The service account for federation."
  anthropic_workspace_id:
    description: "The workspace for federation."
  anthropic_oidc_audience:
    description: "The audience of the identity token. Empty means `https://api.anthropic.com`."
  use_bedrock:
    description: "Reach the model through Amazon Bedrock."
    default: "false"
  use_vertex:
    description: "Reach the model through Google Vertex AI."
    default: "false"
  use_foundry:
    description: "Reach the model through Microsoft Foundry."
    default: "false"
  claude_args:
    description: "Flags for Claude Code, quoted as in a shell."
  settings:
    description: "Claude Code settings for this run: JSON, or the path of a file."
  tools:
    description: "Custom tools, as a YAML list."
  plugins:
    description: "Plugins to install, one `name@marketplace` a line."
  plugin_marketplaces:
    description: "Marketplaces to add, one a line: a git URL, `owner/repo` or a path."
  timeout_minutes:
    description: "A deadline that still delivers the answer and the work. May be a fraction."
  working_directory:
    description: "Where the agent starts: a checkout below the workspace, or a package inside one."
  sandbox:
    description: "Run the agent in a sandbox, on Linux. `auto`: in tag mode with no allow list, where it may then run any command, on a fork's code, and for someone without write access. `true`: always, or stop. `false`: never."
    default: "auto"
  allowed_hosts:
    description: "More hosts that the sandbox can reach: names, `*.name`, `name:PORT` and `localhost:PORT`."
  verify:
    description: "A bash script, such as `make test`, that must pass once the agent has changed something. A failure goes back to the agent, twice at most, and then fails the run."
  bypass_relay:
    description: "What must not go through the relay: `github`, `model` or both. The agent then holds that credential."
  path_to_claude_code_executable:
    description: "A Claude Code to run in place of the pinned one."
  path_to_bun_executable:
    description: "Accepted and ignored: handbell does not use Bun."
  use_sticky_comment:
    description: "Keep one comment for each workflow, job and matrix entry."
    default: "false"
  classify_inline_comments:
    description: "Hold inline comments for one review. `false` posts each at once."
    default: "true"
  review_verdicts:
    description: "What a review may conclude: `comment`, `request_changes`, `approve`."
    default: "comment"
  include_fix_links:
    description: "In tag mode, add to each finding a link that opens it in Claude Code."
    default: "true"
  dry_run:
    description: "Write nothing to GitHub, and show in the summary what would have been written."
    default: "false"
  display_report:
    description: "Add the transcript, file content included, to the step summary."
    default: "false"
  show_full_output:
    description: "Log every message of the session, file content included."
    default: "false"
  mode:
    description: Retired.
    deprecationMessage: "Remove it: a `prompt` selects agent mode, and `track_progress` selects tag mode."
  direct_prompt:
    description: Retired.
    deprecationMessage: "Use `prompt`."
  override_prompt:
    description: Retired.
    deprecationMessage: "Use `prompt`."
  custom_instructions:
    description: Retired.
    deprecationMessage: "Use `instructions`."
  model:
    description: Retired.
    deprecationMessage: "Use `--model` in `claude_args`."
  anthropic_model:
    description: Retired.
    deprecationMessage: "Use `--model` in `claude_args`."
  fallback_model:
    description: Retired.
    deprecationMessage: "Use `--fallback-model` in `claude_args`."
  max_turns:
    description: Retired.
    deprecationMessage: "Use `--max-turns` in `claude_args`."
  allowed_tools:
    description: Retired.
    deprecationMessage: "Use `--allowedTools` in `claude_args`."
  disallowed_tools:
    description: Retired.
    deprecationMessage: "Use `--disallowedTools` in `claude_args`."
  mcp_config:
    description: Retired.
    deprecationMessage: "Use `--mcp-config` in `claude_args`."
  claude_env:
    description: Retired.
    deprecationMessage: "Use `env` in `settings`."

outputs:
  conclusion:
    description: "`success`, `failure` or `skipped`."
    value: ${{ steps.recover.outputs.conclusion || steps.run.outputs.conclusion || steps.gate.outputs.conclusion || 'failure' }}
  skip_reason:
    description: "Why nothing ran: `no_trigger`, `handed_over`, `unchanged` or `workflow_validation`."
    value: ${{ steps.run.outputs.skip_reason || steps.gate.outputs.skip_reason }}
  result:
    description: "The agent's final message."
    value: ${{ steps.run.outputs.result }}
  structured_output:
    description: "The result of `--json-schema`, as compact JSON."
    value: ${{ steps.run.outputs.structured_output }}
  execution_file:
    description: "The path of the transcript, a JSON array."
    value: ${{ steps.run.outputs.execution_file }}
  session_id:
    description: "The session, for `--resume` in a later step."
    value: ${{ steps.run.outputs.session_id }}
  branch_name:
    description: "The branch of handbell's that holds the work, if GitHub has it."
    value: ${{ steps.run.outputs.branch_name || steps.recover.outputs.branch_name }}
  pull_request_url:
    description: "The pull request that the agent opened, or `create_pull_request` opened or updated."
    value: ${{ steps.run.outputs.pull_request_url }}
  verified:
    description: "Whether `verify` passed on the work: `true`, `false`, or empty if nothing was checked."
    value: ${{ steps.run.outputs.verified }}
  findings:
    description: "How many findings stand: the run's own, and the job's earlier ones that are not resolved or dismissed and whose line is unchanged. With `skip_reason: unchanged`, the last run's number."
    value: ${{ steps.run.outputs.findings }}
  comment_url:
    description: "The comment that holds the answer."
    value: ${{ steps.run.outputs.comment_url || steps.recover.outputs.comment_url }}
  num_turns:
    description: "How many turns the agent took."
    value: ${{ steps.run.outputs.num_turns }}
  cost_usd:
    description: "What the run cost, as Claude Code estimates it."
    value: ${{ steps.run.outputs.cost_usd }}
  github_token:
    description: "The token used. An app's token is revoked before later steps start."
    value: ${{ steps.run.outputs.github_token || inputs.github_token }}

runs:
  using: composite
  steps:
    - id: gate
      name: Look for a trigger
      shell: bash
      env:
        # The gate is given no secret. These inputs may hold one, so it learns only whether any is set.
        HANDBELL_ALWAYS: >-
          ${{ inputs.prompt != ''
          || inputs.mode != ''
          || inputs.direct_prompt != ''
          || inputs.override_prompt != ''
          || inputs.custom_instructions != ''
          || inputs.model != ''
          || inputs.anthropic_model != ''
          || inputs.fallback_model != ''
          || inputs.max_turns != ''
          || inputs.allowed_tools != ''
          || inputs.disallowed_tools != ''
          || inputs.mcp_config != ''
          || inputs.claude_env != '' }}
        HANDBELL_INPUT_TRIGGER_PHRASE: ${{ inputs.trigger_phrase }}
        HANDBELL_INPUT_LABEL_TRIGGER: ${{ inputs.label_trigger }}
        HANDBELL_INPUT_ASSIGNEE_TRIGGER: ${{ inputs.assignee_trigger }}
        HANDBELL_INPUT_PATH_TO_CLAUDE_CODE_EXECUTABLE: ${{ inputs.path_to_claude_code_executable }}
      run: |
        # Out of the checkout, where a .python-version file could choose the interpreter.
        cd "$GITHUB_ACTION_PATH/src"
        # The first Python on PATH is the project's, and may be too old or broken. All steps use the first that works.
        IFS=:
        for name in python3 python python3.1{0..9}; do
          for folder in $PATH "$RUNNER_TOOL_CACHE"/Python/3.1?.*/*{/bin,}; do
            if [ -x "$folder/$name" ] && "$folder/$name" -I -S launch.py gate && [ -s "$GITHUB_OUTPUT" ]; then exit; fi
          done
        done
        echo "::error::handbell found no working Python 3.10 or later on PATH or in the tool cache. Add \`actions/setup-python\` with such a version before your project's own."
        exit 1

    - id: install
      name: Install the locked dependencies
      if: steps.gate.outputs.proceed == 'true' && steps.gate.outputs.python == ''
      shell: bash
      env:
        HANDBELL_PYTHON: ${{ steps.gate.outputs.runner_python }}
        HANDBELL_INPUT_PATH_TO_CLAUDE_CODE_EXECUTABLE: ${{ inputs.path_to_claude_code_executable }}
      run: exec "$HANDBELL_PYTHON" -I "$GITHUB_ACTION_PATH/src/launch.py" install

    - id: run
      name: Run handbell
      if: steps.gate.outputs.proceed == 'true'
      shell: bash
      env:
        HANDBELL_ACTION: main
        HANDBELL_PYTHON: ${{ steps.gate.outputs.python || steps.install.outputs.python }}
        HANDBELL_PENDING_SDK: ${{ steps.install.outputs.pending_sdk }}
        HANDBELL_FOLDER: ${{ steps.gate.outputs.folder }}
        HANDBELL_JOB_TOKEN: ${{ github.token }}
        HANDBELL_MATRIX: ${{ toJSON(matrix) }}
        HANDBELL_SERVICES: ${{ toJSON(job.services) }}
        HANDBELL_INPUT_PROMPT: ${{ inputs.prompt }}
        HANDBELL_INPUT_INSTRUCTIONS: ${{ inputs.instructions }}
        HANDBELL_INPUT_TRIGGER_PHRASE: ${{ inputs.trigger_phrase }}
        HANDBELL_INPUT_ASSIGNEE_TRIGGER: ${{ inputs.assignee_trigger }}
        HANDBELL_INPUT_LABEL_TRIGGER: ${{ inputs.label_trigger }}
        HANDBELL_INPUT_TRACK_PROGRESS: ${{ inputs.track_progress }}
        HANDBELL_INPUT_ISSUE_NUMBER: ${{ inputs.issue_number }}
        HANDBELL_INPUT_SKIP_UNCHANGED: ${{ inputs.skip_unchanged }}
        HANDBELL_INPUT_ALLOWED_BOTS: ${{ inputs.allowed_bots }}
        HANDBELL_INPUT_ALLOWED_NON_WRITE_USERS: ${{ inputs.allowed_non_write_users }}
        HANDBELL_INPUT_INCLUDE_COMMENTS_BY_ACTOR: ${{ inputs.include_comments_by_actor }}
        HANDBELL_INPUT_EXCLUDE_COMMENTS_BY_ACTOR: ${{ inputs.exclude_comments_by_actor }}
        HANDBELL_INPUT_BASE_BRANCH: ${{ inputs.base_branch }}
        HANDBELL_INPUT_BRANCH_PREFIX: ${{ inputs.branch_prefix }}
        HANDBELL_INPUT_BRANCH_NAME_TEMPLATE: ${{ inputs.branch_name_template }}
        HANDBELL_INPUT_BOT_NAME: ${{ inputs.bot_name }}
        HANDBELL_INPUT_BOT_ID: ${{ inputs.bot_id }}
        HANDBELL_INPUT_USE_COMMIT_SIGNING: ${{ inputs.use_commit_signing }}
        HANDBELL_INPUT_SSH_SIGNING_KEY: ${{ inputs.ssh_signing_key }}
        HANDBELL_INPUT_CREATE_PULL_REQUEST: ${{ inputs.create_pull_request }}
        HANDBELL_INPUT_PROTECTED_PATHS: ${{ inputs.protected_paths }}
        HANDBELL_INPUT_MAX_WRITES: ${{ inputs.max_writes }}
        HANDBELL_INPUT_GITHUB_TOKEN: ${{ inputs.github_token }}
        HANDBELL_INPUT_GITHUB_APP_ID: ${{ inputs.github_app_id }}
        HANDBELL_INPUT_GITHUB_APP_PRIVATE_KEY: ${{ inputs.github_app_private_key }}
        HANDBELL_INPUT_ADDITIONAL_PERMISSIONS: ${{ inputs.additional_permissions }}
        HANDBELL_INPUT_ANTHROPIC_API_KEY: ${{ inputs.anthropic_api_key }}
        HANDBELL_INPUT_CLAUDE_CODE_OAUTH_TOKEN: ${{ inputs.claude_code_oauth_token }}
        HANDBELL_INPUT_ANTHROPIC_FEDERATION_RULE_ID: ${{ inputs.anthropic_federation_rule_id }}
        HANDBELL_INPUT_ANTHROPIC_ORGANIZATION_ID: ${{ inputs.anthropic_organization_id }}
        HANDBELL_INPUT_ANTHROPIC_SERVICE_ACCOUNT_ID: ${{ inputs.anthropic_service_account_id }}
        HANDBELL_INPUT_ANTHROPIC_WORKSPACE_ID: ${{ inputs.anthropic_workspace_id }}
        HANDBELL_INPUT_ANTHROPIC_OIDC_AUDIENCE: ${{ inputs.anthropic_oidc_audience }}
        HANDBELL_INPUT_USE_BEDROCK: ${{ inputs.use_bedrock }}
        HANDBELL_INPUT_USE_VERTEX: ${{ inputs.use_vertex }}
        HANDBELL_INPUT_USE_FOUNDRY: ${{ inputs.use_foundry }}
        HANDBELL_INPUT_CLAUDE_ARGS: ${{ inputs.claude_args }}
        HANDBELL_INPUT_SETTINGS: ${{ inputs.settings }}
        HANDBELL_INPUT_TOOLS: ${{ inputs.tools }}
        HANDBELL_INPUT_PLUGINS: ${{ inputs.plugins }}
        HANDBELL_INPUT_PLUGIN_MARKETPLACES: ${{ inputs.plugin_marketplaces }}
        HANDBELL_INPUT_TIMEOUT_MINUTES: ${{ inputs.timeout_minutes }}
        HANDBELL_INPUT_WORKING_DIRECTORY: ${{ inputs.working_directory }}
        HANDBELL_INPUT_SANDBOX: ${{ inputs.sandbox }}
        HANDBELL_INPUT_ALLOWED_HOSTS: ${{ inputs.allowed_hosts }}
        HANDBELL_INPUT_VERIFY: ${{ inputs.verify }}
        HANDBELL_INPUT_BYPASS_RELAY: ${{ inputs.bypass_relay }}
        HANDBELL_INPUT_PATH_TO_CLAUDE_CODE_EXECUTABLE: ${{ inputs.path_to_claude_code_executable }}
        HANDBELL_INPUT_PATH_TO_BUN_EXECUTABLE: ${{ inputs.path_to_bun_executable }}
        HANDBELL_INPUT_USE_STICKY_COMMENT: ${{ inputs.use_sticky_comment }}
        HANDBELL_INPUT_CLASSIFY_INLINE_COMMENTS: ${{ inputs.classify_inline_comments }}
        HANDBELL_INPUT_REVIEW_VERDICTS: ${{ inputs.review_verdicts }}
        HANDBELL_INPUT_INCLUDE_FIX_LINKS: ${{ inputs.include_fix_links }}
        HANDBELL_INPUT_DRY_RUN: ${{ inputs.dry_run }}
        HANDBELL_INPUT_DISPLAY_REPORT: ${{ inputs.display_report }}
        HANDBELL_INPUT_SHOW_FULL_OUTPUT: ${{ inputs.show_full_output }}
        HANDBELL_INPUT_MODE: ${{ inputs.mode }}
        HANDBELL_INPUT_DIRECT_PROMPT: ${{ inputs.direct_prompt }}
        HANDBELL_INPUT_OVERRIDE_PROMPT: ${{ inputs.override_prompt }}
        HANDBELL_INPUT_CUSTOM_INSTRUCTIONS: ${{ inputs.custom_instructions }}
        HANDBELL_INPUT_MODEL: ${{ inputs.model }}
        HANDBELL_INPUT_ANTHROPIC_MODEL: ${{ inputs.anthropic_model }}
        HANDBELL_INPUT_FALLBACK_MODEL: ${{ inputs.fallback_model }}
        HANDBELL_INPUT_MAX_TURNS: ${{ inputs.max_turns }}
        HANDBELL_INPUT_ALLOWED_TOOLS: ${{ inputs.allowed_tools }}
        HANDBELL_INPUT_DISALLOWED_TOOLS: ${{ inputs.disallowed_tools }}
        HANDBELL_INPUT_MCP_CONFIG: ${{ inputs.mcp_config }}
        HANDBELL_INPUT_CLAUDE_ENV: ${{ inputs.claude_env }}
      # With exec, a cancel reaches Python, and no shell stays behind with the inputs in its environment.
      run: exec "$HANDBELL_PYTHON" -I -X utf8 "$GITHUB_ACTION_PATH/src/launch.py" run

    - id: recover
      name: Clean up after a killed run
      if: always() && steps.run.outcome && steps.run.outcome != 'skipped' && steps.run.outputs.finished != 'true'
      shell: bash
      env:
        HANDBELL_PYTHON: ${{ steps.gate.outputs.runner_python }}
        HANDBELL_FOLDER: ${{ steps.gate.outputs.folder }}
        HANDBELL_JOB_TOKEN: ${{ github.token }}
        HANDBELL_VENV_PYTHON: ${{ steps.gate.outputs.python || steps.install.outputs.python }}
        HANDBELL_VENV_FINGERPRINT: ${{ steps.gate.outputs.venv_fingerprint || steps.install.outputs.venv_fingerprint }}
        HANDBELL_SOURCE_FINGERPRINT: ${{ steps.gate.outputs.source_fingerprint }}
        HANDBELL_CHECKER_SHA256: ${{ steps.gate.outputs.checker_sha256 }}
        HANDBELL_INPUT_GITHUB_TOKEN: ${{ inputs.github_token }}
        HANDBELL_INPUT_GITHUB_APP_ID: ${{ inputs.github_app_id }}
        HANDBELL_INPUT_ADDITIONAL_PERMISSIONS: ${{ inputs.additional_permissions }}
        HANDBELL_INPUT_DRY_RUN: ${{ inputs.dry_run }}
        HANDBELL_INPUT_PROTECTED_PATHS: ${{ inputs.protected_paths }}
        HANDBELL_INPUT_USE_COMMIT_SIGNING: ${{ inputs.use_commit_signing }}
        HANDBELL_INPUT_TRIGGER_PHRASE: ${{ inputs.trigger_phrase }}
        HANDBELL_INPUT_LABEL_TRIGGER: ${{ inputs.label_trigger }}
        HANDBELL_INPUT_ASSIGNEE_TRIGGER: ${{ inputs.assignee_trigger }}
        HANDBELL_INPUT_BRANCH_PREFIX: ${{ inputs.branch_prefix }}
        HANDBELL_INPUT_BRANCH_NAME_TEMPLATE: ${{ inputs.branch_name_template }}
        # A killed run could not take back what the agent may have added to the job's variables.
        BASH_ENV: ""
        LD_PRELOAD: ""
      run: |
        exec "$HANDBELL_PYTHON" -I -S -B -X utf8 -c '
        import hashlib, os, sys
        source = os.path.realpath(sys.argv[1])
        checker, names = open(os.path.join(source, "handbell", "boot", "fingerprint.py"), "rb").read(), {}
        if hashlib.sha256(checker).hexdigest() == os.environ["HANDBELL_CHECKER_SHA256"]:
            exec(checker, names)
        if not names or names["fingerprint"](source) != os.environ["HANDBELL_SOURCE_FINGERPRINT"]:
            sys.exit("::error::The run was killed and the code of handbell has been changed, so nothing was cleaned up. Do not trust this runner.")
        sys.pycache_prefix = os.devnull
        sys.path.append(source)
        from handbell.boot.recover import main
        main()
        ' "$GITHUB_ACTION_PATH/src"
