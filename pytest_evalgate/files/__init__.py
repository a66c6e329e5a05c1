"""Reads and writes cases, scores, baselines, results and project settings."""
