# Paths start from this file's folder. Leave out the dataset that you do not want.
# Check these settings with `cuegate plan`, try them with `cuegate run --sample 5`, then build with `cuegate run`.
output: out

multihop:
  videos: videos/
  min_resolution: 1080   # smaller videos are dropped; nothing is upscaled
  policy: {fps: 1, max_frames: 140, max_pixels: 50176}   # what the trained model will see

streaming:
  video_root: videos/
  annotations:           # JSON lines, JSON, CSV or Parquet, with a video, a question and an answer in each record
    - annotations.jsonl
  # benchmarks:          # keep their videos out of training
  #   - {name: ovo, annotations: ovo_bench_new.json, video_root: ovo/}

models:
  # Start it with:
  #   vllm serve Qwen/Qwen3.5-27B --host 127.0.0.1 --trust-request-mm-kwargs --reasoning-parser qwen3 \
  #     --max-num-seqs 128 --max-model-len 65536 --max-num-batched-tokens 32768 \
  #     --structured-outputs-config '{"backend":"xgrammar","disable_any_whitespace":true}'
  # A key, if it needs one, is read from $CUEGATE_API_KEY.
  default: {backend: endpoint, base_url: "http://127.0.0.1:8000/v1", model: Qwen/Qwen3.5-27B}
  # Any role can have its own model, and CueGate can start it:
  # judge: {backend: vllm, model: Qwen/Qwen3.6-27B, gpus: [1]}
