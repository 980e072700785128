"""The two estimators: their parameters, their input, and their attributes."""
