# The published datasets' own rules, for reproducing their questions and row counts. They keep rows that
# cannot be answered: to train on the result, prefer eight_h100.yaml.
output: out

multihop:
  videos: videos_1080p/
  validation_fraction: 0
  passages: false
  questions: {order_hops: 0, routed: false}

streaming:
  video_root: videos/
  annotations:
    - {path: streaming_rlvr_processed.jsonl, select: pass_rate}
    - streaming_cot_cold_processed_5_20.jsonl
    - {path: validation.parquet, split: validation}
  validation_fraction: 0
  deduplicate_on: question
  preflight: trainer
  cue_style: free_text
  exclude: [missing_video, unreadable, benchmark_overlap]
  allow: [distant_past, time_after_question, ambiguous_time, follow_up]
  benchmarks:
    - {name: ovo, annotations: ovo_bench_new.json}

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
