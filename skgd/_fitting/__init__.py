"""The steps of a fit between reading the data and reporting the result."""
