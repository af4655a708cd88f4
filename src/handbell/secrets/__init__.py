"""What is secret in a run, and finding, hiding and redacting it. `store.Secrets` is the one owner."""
