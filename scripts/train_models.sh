#!/usr/bin/env bash
# Trains what models/ holds. Usage: scripts/train_models.sh CAMVID TOWNS, after scripts/render_training.py TOWNS
set -euo pipefail
camvid=$1/train towns=$2 models=$(dirname "$0")/../models

panoloc train segmenter --out "$models/segmenter.safetensors" --steps 3000 --threads 1 \
    --images "$camvid/images" --masks "$camvid/labels" --labels camvid \
    --images "$towns/frames-train" --masks "$towns/frames-train-truth" --labels panoloc
panoloc train simclr depth "$towns/depth-pairs.csv" --unit 0.01 --steps 800 --threads 1 \
    --out "$models/depth.safetensors" --licence Apache-2.0
panoloc train simclr semantic "$towns/mask-pairs.csv" --steps 800 --threads 1 \
    --out "$models/semantic-town.safetensors" --licence Apache-2.0
panoloc train simclr semantic "$towns/mask-pairs.csv" "$camvid/labels" --labels panoloc --labels camvid \
    --steps 800 --threads 1 --out "$models/semantic.safetensors"
