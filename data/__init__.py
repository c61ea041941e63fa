"""Annotations and data sets: label file readers, consistency checks and synthetic data."""
