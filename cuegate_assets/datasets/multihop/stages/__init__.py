"""The multi-hop stage functions, one module per stage. `graph` declares their inputs and options."""
