# For benchmarks.real_facts: small CPU models, on videos of about nine scenes, each of four seconds or more.
output: ../../data/real_facts_out
multihop:
  videos: ../../data/real_facts
  min_resolution: 360
  caption_frames: {max_frames: 1}
  policy: {fps: 0.5, max_pixels: 230400}
  facts_per_segment: 5
  facts_per_video: 50
  questions: {hops: 3}
models:
  default: &vision {backend: embedded, model: HuggingFaceTB/SmolVLM2-500M-Video-Instruct, sampling: {temperature: 0}}
  generator: {<<: *vision, model: HuggingFaceTB/SmolLM3-3B}
  blind_solver: {<<: *vision, model: ibm-granite/granite-3.3-2b-instruct}
