# Written by `make generate` from scripts/templates/action.yml.jinja and the tables in src/handbell/domain.
name: handbell base action
description: Claude Code on a prompt, with no triggers, comments or branches.
branding:
  icon: bell
  color: yellow

inputs:
  prompt:
    description: "What to do. Selects agent mode; with `track_progress`, tag mode's task."
  prompt_file:
    description: "A file that holds the prompt, in place of `prompt`."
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
  bypass_relay:
    description: "What must not go through the relay: `github`, `model` or both. The agent then holds that credential."
  path_to_claude_code_executable:
    description: "A Claude Code to run in place of the pinned one."
  path_to_bun_executable:
    description: "Accepted and ignored: handbell does not use Bun."
  use_node_cache:
    description: "Accepted and ignored: handbell does not use Node.js."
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
  num_turns:
    description: "How many turns the agent took."
    value: ${{ steps.run.outputs.num_turns }}
  cost_usd:
    description: "What the run cost, as Claude Code estimates it."
    value: ${{ steps.run.outputs.cost_usd }}

runs:
  using: composite
  steps:
    - id: gate
      name: Look for a trigger
      shell: bash
      env:
        HANDBELL_ALWAYS: "true"
        HANDBELL_INPUT_PATH_TO_CLAUDE_CODE_EXECUTABLE: ${{ inputs.path_to_claude_code_executable }}
      run: |
        # Out of the checkout, where a .python-version file could choose the interpreter.
        cd "$GITHUB_ACTION_PATH/../src"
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
      run: exec "$HANDBELL_PYTHON" -I "$GITHUB_ACTION_PATH/../src/launch.py" install

    - id: run
      name: Run handbell
      if: steps.gate.outputs.proceed == 'true'
      shell: bash
      env:
        HANDBELL_ACTION: base
        HANDBELL_PYTHON: ${{ steps.gate.outputs.python || steps.install.outputs.python }}
        HANDBELL_PENDING_SDK: ${{ steps.install.outputs.pending_sdk }}
        HANDBELL_FOLDER: ${{ steps.gate.outputs.folder }}
        HANDBELL_JOB_TOKEN: ${{ github.token }}
        HANDBELL_MATRIX: ${{ toJSON(matrix) }}
        HANDBELL_SERVICES: ${{ toJSON(job.services) }}
        HANDBELL_INPUT_PROMPT: ${{ inputs.prompt }}
        HANDBELL_INPUT_PROMPT_FILE: ${{ inputs.prompt_file }}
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
        HANDBELL_INPUT_PLUGINS: ${{ inputs.plugins }}
        HANDBELL_INPUT_PLUGIN_MARKETPLACES: ${{ inputs.plugin_marketplaces }}
        HANDBELL_INPUT_TIMEOUT_MINUTES: ${{ inputs.timeout_minutes }}
        HANDBELL_INPUT_WORKING_DIRECTORY: ${{ inputs.working_directory }}
        HANDBELL_INPUT_SANDBOX: ${{ inputs.sandbox }}
        HANDBELL_INPUT_ALLOWED_HOSTS: ${{ inputs.allowed_hosts }}
        HANDBELL_INPUT_BYPASS_RELAY: ${{ inputs.bypass_relay }}
        HANDBELL_INPUT_PATH_TO_CLAUDE_CODE_EXECUTABLE: ${{ inputs.path_to_claude_code_executable }}
        HANDBELL_INPUT_PATH_TO_BUN_EXECUTABLE: ${{ inputs.path_to_bun_executable }}
        HANDBELL_INPUT_USE_NODE_CACHE: ${{ inputs.use_node_cache }}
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
      run: exec "$HANDBELL_PYTHON" -I -X utf8 "$GITHUB_ACTION_PATH/../src/launch.py" run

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
        ' "$GITHUB_ACTION_PATH/../src"
