"""The commutator."""
