"""Experiments on the methods themselves."""
