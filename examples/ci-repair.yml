# When a pull request's tests fail, reads the log and pushes a fix to its branch. Add the `repair` job to your own CI.
# The run for a push with the job's token waits for a maintainer's approval and skips `repair`, so this cannot loop.
name: CI

on: pull_request

permissions: {}

jobs:
  test:
    runs-on: ubuntu-latest
    permissions:
      contents: read # read the code
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: make test

  repair:
    needs: test
    if: >-
      failure() && github.event.sender.type == 'User'
      && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write # push the fix
      pull-requests: write # say what was wrong
      actions: read # read the failed job's log
      checks: read # read the results of other checks
      statuses: read # read commit statuses, as `gh pr view` does
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: OWNER/handbell@v0 # zizmor: ignore[unpinned-uses]
        with:
          anthropic_api_key: ${{ secrets.ANTHROPIC_API_KEY }} # zizmor: ignore[secrets-outside-env]
          github_token: ${{ github.token }}
          timeout_minutes: 25
          track_progress: true
          use_sticky_comment: true
          prompt: |
            The `test` job of run ${{ github.run_id }} failed. Read its log and find the cause.
            If this pull request caused it, make the smallest fix, run `make test`, and commit.
            Never weaken a test. If the cause lies elsewhere, say so and change nothing.
          claude_args: |
            --max-turns 40
            --allowedTools "Bash(make test)"
