"""Metrics on small models that run in this process."""
