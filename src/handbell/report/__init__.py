"""What a run did, from its transcript."""
