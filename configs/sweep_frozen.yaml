# gradetune sweep configs/sweep_frozen.yaml --data YOUR.csv -o sweep.html
# Three causal models, each read frozen in one pass, under a head with and without DiffCL's loss. It needs no GPU.
method: stack
sweep:
  name: frozen
  models:
    135M: {stack.models: [HuggingFaceTB/SmolLM2-135M-Instruct]}
    360M: {stack.models: [HuggingFaceTB/SmolLM2-360M-Instruct]}
    1.7B: {stack.models: [HuggingFaceTB/SmolLM2-1.7B-Instruct]}
  grid:
    loss.lambda: [0, 0.6]
  folds: true
  seeds: [0, 1]
  concurrency: 1  # later runs then find the answers in the feature store
data:
  source: beetle
defence:
  enabled: false
tagger:
  reference: closest
