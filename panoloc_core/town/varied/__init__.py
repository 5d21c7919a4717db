"""Streets of every kind, in any weather, on which the shipped segmenters are trained."""
