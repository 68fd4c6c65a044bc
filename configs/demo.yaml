# gradetune tune configs/demo.yaml --name demo
# A small search on the packaged sample, in a few minutes on two cores.
data:
  source: sample
model:
  name: sentence-transformers/all-MiniLM-L6-v2
  shared_prefix: true
train:
  epochs: 4
  learning_rate: 2.0e-4
  head_learning_rate: 3.0e-3
search:
  trials: 4
