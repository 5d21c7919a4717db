# panoloc's defaults. Copy this file and pass it with --config.

# Least probability of being within 25 m of the truth that makes a fix. Lower it for more fixes and more
# wrong ones.
min_confidence: 0.9

# CPU threads. 0 takes one a core, up to 8.
threads: 0
