"""From a frame to measurements of its pose, and the evidence for each. Nothing here has a state."""
