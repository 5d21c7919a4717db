"""The two stages that turn a frame into a fix."""
