"""The stage functions from annotations to training tables. `graph.py` declares their dependencies."""
