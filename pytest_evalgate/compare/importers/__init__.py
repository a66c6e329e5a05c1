"""The result files of other evaluation tools, one reader for each."""
