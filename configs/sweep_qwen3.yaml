# gradetune sweep configs/sweep_qwen3.yaml
# Which Qwen3 size is worth its cost, and does DiffCL help it?
# To estimate the cost first: gradetune plan configs/sweep_qwen3.yaml
# On more than one node, add cluster.storage=SHARED. The plan chooses each size's GPUs and ZeRO stage.
sweep:
  name: qwen3
  models:  # each search starts from the best settings of the size before it
    0.6B: {model.name: Qwen/Qwen3-0.6B, search.trials: 16}
    1.7B: {model.name: Qwen/Qwen3-1.7B, search.trials: 10}
    4B: {model.name: Qwen/Qwen3-4B, search.trials: 6}
    8B: {model.name: Qwen/Qwen3-8B, search.trials: 4}
  data: [scientsbank, beetle]
  variants:
    CE: {loss.lambda: 0}
    DiffCL: {}
  seeds: [0, 1, 2]
  gpu_hours: 128
cluster:
  hardware: a800
  nodes: 2
  workers: auto
  zero_stage: auto
  offload_optimizer: auto
train:
  tokens_per_micro_batch: auto
  activation_checkpointing: auto
search:
  space:
    train.learning_rate: {low: 5.0e-6, high: 1.0e-4, log: true}
    loss.lambda: {low: 0, high: 1.5}
    loss.tau: {low: 0.03, high: 1, log: true}
    tagger.thresholds: {quantiles: 4}
