"""Pixels and time. A clip is a (T, H, W, 3) float tensor in [0, 1], like ComfyUI's IMAGE."""
