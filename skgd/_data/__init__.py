"""Rows in blocks, and sums over them."""
