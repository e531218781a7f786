"""Real tables, the five model libraries, and the priors that are learned from them."""
