"""Reading and upgrading the streaming tables, splits and decisions that an earlier build stored."""
