"""`evalgate judge-check`: how far a metric agrees with labels."""
