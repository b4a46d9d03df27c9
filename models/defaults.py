"""Defaults that the stages and the presets share. Nothing here imports torch, so that `--help` need not."""

FPS = 5
"""The published value of the model's frame-rate input. Lower means more motion."""
STILL_FRAMES = 4
"""Of the still clip that an endpoint is inverted and fitted on."""
LORA_STEPS = 200
LORA_RATE = 2e-4
