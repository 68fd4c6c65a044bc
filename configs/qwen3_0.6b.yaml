# gradetune tune configs/qwen3_0.6b.yaml --data scientsbank
# One trial per GPU. The space also decides between full tuning and LoRA, each with its own settings.
model:
  name: Qwen/Qwen3-0.6B
search:
  trials: 32
  space:
    loss.lambda: {low: 0, high: 1.5}
    loss.tau: {low: 0.03, high: 1, log: true}
    tagger.thresholds: {quantiles: 4}
    train.learning_rate: {low: 1.0e-5, high: 3.0e-4, log: true}
    train.group_size: [2, 4, 8]
    model.lora: [false, true]
    model.lora_rank: {choices: [8, 16, 32], when: {model.lora: true}}
    nssc.alpha: {low: 0.6, high: 1.1}
    nssc.beta: {low: 0, high: 0.5}
    nssc.gamma: {low: 0, high: 0.6}
