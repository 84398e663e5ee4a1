"""Debaters argue over a claim about code, and the engine computes the verdict."""
