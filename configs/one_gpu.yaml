# One 80 GB GPU. CueGate starts each model when it is needed, and stops it afterwards.
output: out

multihop:
  videos: videos/

streaming:
  video_root: videos/
  annotations:
    - annotations.jsonl

models:
  default: {backend: vllm, model: Qwen/Qwen3.5-27B, concurrency: 64}
  judge: {backend: vllm, model: Qwen/Qwen3.6-27B, concurrency: 64}
  solver: &small {backend: vllm, model: Qwen/Qwen3.5-9B}
  teacher: *small
  student: {backend: vllm, model: Qwen/Qwen3.5-4B}
  blind_solver: {backend: vllm, model: ibm-granite/granite-3.3-2b-instruct}
