"""Studies: a protocol that is locked beforehand, and cases kept back to confirm it."""
