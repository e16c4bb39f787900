# The published datasets' models on 8 × H100, under CueGate's rules. Roles take turns on the GPUs.
output: out

multihop:
  videos: videos/

streaming:
  video_root: videos/
  annotations:
    - annotations.jsonl

models:
  captioner: &large {backend: vllm, model: Qwen/Qwen3.5-397B-A17B-FP8}
  generator: *large
  verifier: &medium {backend: vllm, model: Qwen/Qwen3.5-27B, concurrency: 512}
  cue_writer: *medium
  judge: {backend: vllm, model: Qwen/Qwen3.6-27B, concurrency: 512}
  solver: &small {backend: vllm, model: Qwen/Qwen3.5-9B, concurrency: 1024}
  teacher: *small
  student: {backend: vllm, model: Qwen/Qwen3.5-4B, concurrency: 1024}
  blind_solver: {backend: vllm, model: Qwen/Qwen3-32B}   # has no other role
