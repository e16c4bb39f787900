# Servers that run elsewhere; this machine needs no GPU and no torch. Start each one like this:
#   vllm serve Qwen/Qwen3.5-27B --host 127.0.0.1 --trust-request-mm-kwargs --reasoning-parser qwen3 \
#     --max-num-seqs 128 --max-model-len 65536 --max-num-batched-tokens 32768 \
#     --structured-outputs-config '{"backend":"xgrammar","disable_any_whitespace":true}'
# Put their key in $CUEGATE_API_KEY. The addresses below are the local ends of SSH tunnels.
output: out

multihop:
  videos: videos/

streaming:
  video_root: videos/
  annotations:
    - annotations.jsonl

models:
  default:
    model: Qwen/Qwen3.5-27B
    base_url: [http://127.0.0.1:8001/v1, http://127.0.0.1:8002/v1]   # two replicas
    concurrency: 256                                                 # over all replicas
  judge: {model: Qwen/Qwen3.6-27B, base_url: http://127.0.0.1:8003/v1}
  solver: {model: Qwen/Qwen3.5-9B, base_url: http://127.0.0.1:8004/v1}
  blind_solver: {model: ibm-granite/granite-3.3-2b-instruct, base_url: http://127.0.0.1:8005/v1}
