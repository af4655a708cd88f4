# Once a week, compares the documentation with the code and opens a pull request for what has drifted.
# Needs "Allow GitHub Actions to create and approve pull requests" in the repository's settings.
name: Documentation drift

on:
  schedule:
    - cron: "17 6 * * 1"
  workflow_dispatch:

permissions: {}

jobs:
  docs:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write # push a branch
      pull-requests: write # open the pull request
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: OWNER/handbell@v0 # zizmor: ignore[unpinned-uses]
        with:
          anthropic_api_key: ${{ secrets.ANTHROPIC_API_KEY }} # zizmor: ignore[secrets-outside-env]
          github_token: ${{ github.token }}
          timeout_minutes: 25
          prompt: |
            Compare README.md and docs/ with the code, and correct what is no longer true.
            If you changed something, run `git switch -c docs-drift-${{ github.run_id }}`, commit,
            run `git push origin HEAD` and open a pull request with `gh pr create`.
          claude_args: |
            --max-turns 60
            --allowedTools "Edit(README.md),Edit(docs/**),Bash(git switch -c:*),Bash(git add:*),Bash(git commit:*)"
            --allowedTools "Bash(git push origin HEAD),Bash(gh pr create:*)"
