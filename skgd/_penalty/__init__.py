"""The penalty: a strength for each group of terms, and its value for a parameter vector."""
