"""The baseline file, the base branch's and the anchor: loading, recording and pruning."""
