"""Generic utilities that do not depend on studies."""
