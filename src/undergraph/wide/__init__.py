"""Solvers for any number of variables: none of them forms a large square matrix."""
