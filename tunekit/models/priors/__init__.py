"""Prior knowledge of the objective: defaults, source studies and the built-in priors."""
