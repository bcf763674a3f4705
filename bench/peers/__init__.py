"""Runs the same layer through other projects' kernels."""
