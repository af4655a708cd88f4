"""Getting the answer and the work to where people will find them."""
