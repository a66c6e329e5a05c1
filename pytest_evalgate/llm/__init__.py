"""Calls to models: the client, the judge, the cache, the meter and the retry policy."""
