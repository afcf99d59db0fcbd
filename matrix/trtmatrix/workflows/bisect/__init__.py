"""Finds the release that broke or fixed a model."""
