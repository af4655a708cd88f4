# Reviews each pull request from a branch of this repository, and changes nothing.
name: Review

on:
  pull_request:
    types: [opened, synchronize, ready_for_review]

permissions: {}

concurrency:
  group: review-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  review:
    # Runs for forks and for Dependabot get no secrets.
    if: >-
      github.event.pull_request.head.repo.full_name == github.repository
      && github.event.sender.type == 'User' && !github.event.pull_request.draft
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read # read the code; nothing can be pushed
      pull-requests: write # post the review
      issues: read # read the issues that the pull request closes
      actions: read # read the logs of failed jobs
      checks: read # read the results of other checks
      statuses: read # read commit statuses, as `gh pr view` does
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - id: review
        uses: OWNER/handbell@v0 # zizmor: ignore[unpinned-uses]
        with:
          anthropic_api_key: ${{ secrets.ANTHROPIC_API_KEY }} # zizmor: ignore[secrets-outside-env]
          github_token: ${{ github.token }}
          timeout_minutes: 15
          track_progress: true
          use_sticky_comment: true
          skip_unchanged: true
          prompt: |
            Review this pull request for defects, security faults and missing tests.
            Leave out matters of taste, and change nothing.
          claude_args: --max-turns 40
