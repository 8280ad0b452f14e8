"""The laws of the gate: what counts as proof, and what a waiver, a baseline or a stored report adds."""
