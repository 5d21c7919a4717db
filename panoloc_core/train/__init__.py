"""Preparing models for the vehicle."""
