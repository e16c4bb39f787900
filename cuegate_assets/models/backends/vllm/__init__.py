"""The `vllm` backend: an endpoint that CueGate starts, monitors, restarts and stops."""
