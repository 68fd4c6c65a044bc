# What the plan knows without a network.

# Nodes of eight cards, by their makers' figures. CUDA sees a little less of each card's memory than its name says.
# The first three are joined by PCIe, and the rest by NVLink.
hardware:
  l4: {name: L4 24 GB, gpu_gib: 22.0, bf16_tflops: 121, memory_gb_per_second: 300}
  a10: {name: A10 24 GB, gpu_gib: 22.0, bf16_tflops: 125, memory_gb_per_second: 600}
  l40s: {name: L40S 48 GB, gpu_gib: 44.4, bf16_tflops: 362, memory_gb_per_second: 864}
  a100-40:
    name: A100 40 GB
    gpu_gib: 39.4
    bf16_tflops: 312
    memory_gb_per_second: 1555
    link_gb_per_second: 600
    host_gib: 1024
  a100:
    name: A100 80 GB
    gpu_gib: 79.2
    bf16_tflops: 312
    memory_gb_per_second: 2039
    link_gb_per_second: 600
    host_gib: 1024
  a800:
    name: A800 80 GB
    gpu_gib: 79.2
    bf16_tflops: 312
    memory_gb_per_second: 2039
    link_gb_per_second: 400
    host_gib: 1024
  h100:
    name: H100 80 GB
    gpu_gib: 79.1
    bf16_tflops: 989
    memory_gb_per_second: 3350
    link_gb_per_second: 900
    host_gib: 2048
  h200:
    name: H200 141 GB
    gpu_gib: 139.7
    bf16_tflops: 989
    memory_gb_per_second: 4800
    link_gb_per_second: 900
    host_gib: 2048

# The dense Qwen3 models, in the terms of their config.json.
qwen3:
  shared: {model_type: qwen3, vocab_size: 151936, head_dim: 128, num_key_value_heads: 8}
  sizes:
    0.6B: {hidden_size: 1024, num_hidden_layers: 28, num_attention_heads: 16, intermediate_size: 3072}
    1.7B: {hidden_size: 2048, num_hidden_layers: 28, num_attention_heads: 16, intermediate_size: 6144}
    4B: {hidden_size: 2560, num_hidden_layers: 36, num_attention_heads: 32, intermediate_size: 9728}
    8B: {hidden_size: 4096, num_hidden_layers: 36, num_attention_heads: 32, intermediate_size: 12288}
    14B: {hidden_size: 5120, num_hidden_layers: 40, num_attention_heads: 40, intermediate_size: 17408}
    32B: {hidden_size: 5120, num_hidden_layers: 64, num_attention_heads: 64, intermediate_size: 25600}

# The layers and the width of each model that a study may choose by default.
encoders:
  cross-encoder/nli-deberta-v3-xsmall: [12, 384]
  cross-encoder/nli-deberta-v3-base: [12, 768]
  cross-encoder/nli-deberta-v3-large: [24, 1024]
  sentence-transformers/all-MiniLM-L6-v2: [6, 384]
  sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2: [12, 384]
  MoritzLaurer/mDeBERTa-v3-base-mnli-xnli: [12, 768]
  FacebookAI/xlm-roberta-base: [12, 768]

# SemEval's corpora with the default split and prompt, as `workload.measured` counts them with SmolLM2's tokenizer.
corpora:
  scientsbank: {answers: 4022, held_out: 947, prefix: 92.4, prefix_spread: 39.0, suffix: 18.4, suffix_spread: 9.3, longest: 261}
  beetle: {answers: 3193, held_out: 748, prefix: 44.7, prefix_spread: 10.9, suffix: 15.0, suffix_spread: 6.8, longest: 172}
