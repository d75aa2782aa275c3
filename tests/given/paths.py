"""Paths with ends and closed arcs of their own."""

BUILDERS = {}
