"""What a run will cost and whether its models are ready, determined before any stage executes."""
