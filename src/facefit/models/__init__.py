"""Encoders, heads and offset networks."""
