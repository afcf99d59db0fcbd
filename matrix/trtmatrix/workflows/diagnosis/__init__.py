"""Finds the whole cause of a failed `check`, by building and running parts of the model."""
