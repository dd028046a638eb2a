"""Preprocessing and serving code that is copied into each MLflow model.

It must run where mnist_exp is not installed, so it imports nothing from the rest of the package.
"""


class CellError(ValueError):
    """A cell or column cannot be read. The message says where, and the remedy."""
