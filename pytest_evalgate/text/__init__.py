"""Numbers, lists, lines and tables as people read them, and text that is safe to show."""
