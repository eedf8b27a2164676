"""Recover a sparse precision matrix from a few entries of its inverse.

One rule runs through every method: a value is zero only relative to the terms that cancelled in it.
"""
