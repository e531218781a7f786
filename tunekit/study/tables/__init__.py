"""Results in tables: imported rows, and batches that are filled in by hand."""
