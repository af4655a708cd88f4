"""Which parts of a Markdown source a reader of the page sees, and as what.

This follows the algorithm of cmark-gfm, GitHub's renderer, because any difference from it is a place to hide text.
Other parsers do differ, and cmark-gfm's Python bindings lack wheels for some runners, so it is used only in the tests.
"""
