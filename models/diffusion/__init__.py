"""Schedule, solver and guidance, for any backbone. Latents are (B, C, T, h, w)."""
