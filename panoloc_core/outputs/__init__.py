"""The files in which fixes are written."""
