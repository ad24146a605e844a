"""Poses, cameras and similarity fits."""
