"""Tracking, the registry, the gate and studies."""
