"""Data on Dask. This package is imported only when such data comes."""
