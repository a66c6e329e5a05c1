"""Runs some of a gate's cases: to debug them, or to add them to its baseline."""
