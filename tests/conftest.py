import os

os.environ["SCIPY_ARRAY_API"] = "1"  # or scikit-learn skips its array API check
os.environ["MPLBACKEND"] = "agg"
