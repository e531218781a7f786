"""Declarative search spaces."""
