"""Analysis of a study's results: importance, hypervolume, confirmation and the summary."""
