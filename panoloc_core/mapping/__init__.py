"""Building maps from panoramas."""
