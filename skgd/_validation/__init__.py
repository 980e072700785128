"""Check what the user passes, and turn it into what the core works with."""
