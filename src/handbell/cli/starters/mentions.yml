# Answers @claude in issues and pull requests, for people with write access. Changes arrive on a branch.
name: Mentions

on:
  issues:
    types: [opened]
  # Anyone can comment, but handbell starts only for people with write access.
  issue_comment: # zizmor: ignore[dangerous-triggers]
    types: [created]
  pull_request_review:
    types: [submitted]
  pull_request_review_comment:
    types: [created]

permissions: {}

jobs:
  answer:
    if: >-
      contains(github.event.comment.body || github.event.review.body || github.event.issue.body, '@claude')
      || github.event_name == 'issues' && contains(github.event.issue.title, '@claude')
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write # push the agent's branch
      issues: write # answer on issues
      pull-requests: write # answer on pull requests
      actions: read # read the logs of failed jobs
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
          claude_args: --max-turns 50
          # verify: make test
