"""A seeded world of small clips with exact ground truth, for all five tasks."""
