"""Says what broke, from a gate's per-case records alone. Each analysis is beside its table."""
