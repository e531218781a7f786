"""Trial records, their state transitions, their serialization and their directories."""
