"""A synthetic town with exact ground truth."""
