"""Whole commands timed side by side. See docs/benchmarks.md."""
