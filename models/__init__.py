"""The networks and the maths."""
