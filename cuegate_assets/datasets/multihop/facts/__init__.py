"""Facts about a scene and their false twins: proposal, lexical rules and language priors."""
