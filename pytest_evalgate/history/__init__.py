"""`evalgate history`: each metric by commit, from the baselines' git log."""
