"""One wrapper for each HTTP client. Each is handed its library, which may not be installed."""
