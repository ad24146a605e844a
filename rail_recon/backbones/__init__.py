"""Backbones turn pictures into poses and depth, in units of their own."""
