"""Which parts of a Markdown source a reader of the page sees, and as what."""
