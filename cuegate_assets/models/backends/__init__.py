"""The three model backends: `endpoint`, `vllm` and `embedded`."""
