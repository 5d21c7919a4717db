"""Calibrating a camera from its frames on a map, with no board and no first guess."""
