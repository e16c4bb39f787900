"""Declaring, storing and checking tables, and accounting for dropped rows."""
