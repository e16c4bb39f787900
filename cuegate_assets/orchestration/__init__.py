"""The Dagster definitions of the graph, and their execution. Only this package and `definitions` import Dagster."""
