"""Samples, series or states become an estimate of K with its noise."""
