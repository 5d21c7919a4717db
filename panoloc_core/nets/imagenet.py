"""The normalization that networks trained on ImageNet expect, for RGB values from 0 to 255."""

import numpy as np

MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
STD = 255 * np.array([0.229, 0.224, 0.225], np.float32)
