"""Loads, records and prunes baselines."""
