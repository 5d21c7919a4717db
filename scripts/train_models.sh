#!/usr/bin/env bash
# Trains what models/ holds. Usage: scripts/train_models.sh DATA, after scripts/render_training.py DATA
set -euo pipefail
data=$1 models=$(dirname "$0")/../models

train_head() {
    panoloc train segmenter --backbone "$1" --out "$models/$2.safetensors" --licence Apache-2.0 \
        --steps 2000 --crops 2 --threads 1 \
        --images "$data/streets" --masks "$data/streets-truth" \
        --images "$data/frames" --masks "$data/frames-truth"
}

train_head dinov2-with-registers-small segmenter
train_head dinov2-small segmenter-dinov2-small
panoloc train simclr semantic "$data/mask-pairs.csv" --steps 800 --threads 1 \
    --out "$models/semantic.safetensors" --licence Apache-2.0
panoloc train simclr depth "$data/depth-pairs.csv" --unit 0.01 --steps 800 --threads 1 \
    --out "$models/depth.safetensors" --licence Apache-2.0
