"""Speed and quality benchmarks. docs/performance.md and docs/quality.md report their results."""
