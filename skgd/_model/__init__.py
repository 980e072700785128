"""The fitted function: it predicts and describes itself, and knows nothing of how it was fitted."""
