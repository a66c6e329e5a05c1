"""Reports, each a function of the result alone."""
