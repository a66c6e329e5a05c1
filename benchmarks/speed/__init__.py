"""`make bench`: our runner beside its peers, in one run. docs/speed.md has the method."""
