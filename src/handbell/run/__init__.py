"""One run: `line.py` calls the stages in order, and each stage returns what it made."""
