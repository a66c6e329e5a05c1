"""The one place that knows the order: load, run, score, probe, gate."""
