"""Ego-InBetween: timed plans, the planner and frame-wise conditions."""
