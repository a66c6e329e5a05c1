"""The model client, its cache and its budget."""
