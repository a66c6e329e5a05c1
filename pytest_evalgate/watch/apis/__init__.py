"""The model APIs that watching knows, each read by its path and its body."""
