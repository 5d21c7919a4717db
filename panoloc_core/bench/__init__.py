"""The product timed beside the baseline."""
