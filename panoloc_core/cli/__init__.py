"""The panoloc command: argument parsing and printing."""
