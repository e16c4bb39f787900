"""The `embedded` backend: a transformers model in this process. Nothing outside this package imports torch."""
