# gradetune tune configs/nssc_scientsbank.yaml --name nssc-tuned
# With SemEval's zip instead of the hub, add: --data semeval-5way.zip
# NSSC as a grader of its own, for questions that it has not seen. docs/nssc.md has the baselines to run.
# The ranges were chosen by cross-validation over the training split's domains.
method: nssc
data:
  source: scientsbank
  corpus: scientsbank
  validation_answer_share: 0
  validation_question_share: 0.4
nssc:
  similarity: weighted
search:
  trials: 24
  concurrency: 1
  validation: questions
  space:
    nssc.alpha: {low: 0.2, high: 0.4}
    nssc.beta: {low: 0.6, high: 0.8}
    nssc.gamma: {low: 0.1, high: 0.3}
    nssc.question_weight: [0.15, 0.3, 1.0]
