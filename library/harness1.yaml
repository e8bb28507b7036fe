  h1:
    url: http://127.0.0.1:8010/v1
    name: harness-1
    context: 32768
    max_output: 2048
    usd_per_million: {{input: 0, output: 0}}
    serve_timeout: 60m  # the first start downloads about 40 GB
    # 0.7 of an 80 GB card leaves 24 GB for an embedder and a reranker.
    serve: [env, VLLM_USE_DEEP_GEMM=0, VLLM_MOE_USE_DEEP_GEMM=0, vllm, serve, pat-jj/harness-1,
      --served-model-name, harness-1, --host, 127.0.0.1, --port, "8010", --max-model-len, "32768",
      --max-num-batched-tokens, "16384", --moe-backend, triton, --trust-remote-code,
      --gpu-memory-utilization, "0.7", --tensor-parallel-size, "{gpus}"]

domains:
  search:
    executor: {{kind: harness1, model: h1, wire: harmony, corpus: documents}}
