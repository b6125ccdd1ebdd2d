"""Labelled tables to tensors and back."""
