"""Recordings of ROS 2 (MCAP or sqlite3) and ROS 1, read without ROS."""
