"""Reading and upgrading the multi-hop tables, splits and decisions that an earlier build stored."""
