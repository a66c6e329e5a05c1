"""Sees, replays and alters the calls that an unchanged app makes to its model."""
