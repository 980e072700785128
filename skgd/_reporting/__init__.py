"""A fit's results, in the user's units and words."""
