"""`evalgate compare`: the gate on scores that another harness produced."""
