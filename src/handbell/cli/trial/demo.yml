# The demo's repository, and the issue that is opened on it.
issue: |
  Splitting a bill loses cents
  `split_bill(1000, 3)` returns `[333, 333, 333]`, so a cent of the $10.00 is never paid.
comment: "@claude please fix this."

files:
  .github/workflows/claude.yml: |
    name: Claude
    on:
      issue_comment:
        types: [created]
    permissions:
      contents: write
      issues: write
      pull-requests: write
    jobs:
      claude:
        runs-on: ubuntu-latest
        steps:
          - uses: actions/checkout@v6
          - uses: demo/handbell@main
            with:
              anthropic_api_key: ${{ secrets.ANTHROPIC_API_KEY }}
              github_token: ${{ github.token }}
              claude_args: --max-turns 20
              verify: python3 -m unittest

  .gitignore: |
    __pycache__/

  CLAUDE.md: |
    Amounts are whole cents. Run the tests with `python3 -m unittest`.

  bills.py: |
    def split_bill(cents, people):
        """What each person pays, as evenly as whole cents allow."""
        return [cents // people] * people

  test_bills.py: |
    import unittest

    from bills import split_bill


    class SplitBill(unittest.TestCase):
        def test_an_even_bill(self):
            self.assertEqual(split_bill(900, 3), [300, 300, 300])

# What the scripted model does and says.
edits:
  - file_path: test_bills.py
    old_string: "[300, 300, 300])"
    new_string: |-
      [300, 300, 300])

          def test_no_cent_is_lost(self):
              self.assertEqual(split_bill(1000, 3), [334, 333, 333])
  - file_path: bills.py
    old_string: return [cents // people] * people
    new_string: |-
      share, left_over = divmod(cents, people)
          return [share + 1] * left_over + [share] * (people - left_over)
answer: |-
  `split_bill` rounded every share down and dropped the remainder. It now hands out the left-over cents one each, so
  `split_bill(1000, 3)` is `[334, 333, 333]`. I added a test for it.

  *Written by the demo's scripted model.*
