"""From pixels to tokens and descriptors."""
