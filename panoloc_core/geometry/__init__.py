"""Geodesy, the sphere and cameras."""
