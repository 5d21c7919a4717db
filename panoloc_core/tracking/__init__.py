"""Adding up the measurements of a drive."""
