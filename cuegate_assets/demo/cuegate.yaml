# The demo: both datasets from a few clips, on small models that run on the CPU.
# It is written to data/demo under the current folder. A frame costs seconds here, so models get few.
multihop:
  videos: videos/stories
  min_resolution: 360
  caption_frames: {max_frames: 1}
  policy: {max_frames: 16, max_pixels: 230400}
  facts_per_segment: 6
  facts_per_video: 48
  questions: {hops: 3, per_video: 3}
  too_easy: {full_run_share: 0}
  validation_fraction: 0
  blind_sample: 4

streaming:
  video_root: videos/clips
  annotations:
    - annotations.jsonl
    - {path: held_out.jsonl, split: validation}
  validation_fraction: 0
  benchmarks:
    - {name: demo_benchmark, annotations: benchmark.json, video_root: videos/benchmark}
  policy: {max_frames: 2}
  teacher_sample: 2
  blind_sample: 3

prompts: prompts   # so small a solver loses its way when it works step by step
training: {}

models:
  default: &vision
    backend: embedded
    model: HuggingFaceTB/SmolVLM2-500M-Video-Instruct
    sampling: {temperature: 0}
  solver: {<<: *vision, sampling: {}, max_tokens: 48}
  cue_writer: {<<: *vision, sampling: {}}
  generator: &language {<<: *vision, model: HuggingFaceTB/SmolLM3-3B}
  judge: *language
