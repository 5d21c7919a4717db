"""Watching a vehicle's set-up: its pictures, lenses, mountings and odometry."""
