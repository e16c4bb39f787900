# The judge that benchmarks/leak_screen.py measures unless it is given other settings.
output: ../../data/bench
multihop: {videos: .}
models:
  judge: {backend: embedded, model: HuggingFaceTB/SmolLM3-3B, sampling: {temperature: 0}}
