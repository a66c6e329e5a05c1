"""Calls the task and the metrics."""
