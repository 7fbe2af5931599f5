"""Synthetic inputs with known answers."""
