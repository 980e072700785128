"""Each column's name and kind, and how any input becomes a matrix of numbers."""
