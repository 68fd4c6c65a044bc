# gradetune tune configs/demo.yaml --name demo
# The default search on the packaged sample.
data:
  source: sample
search:
  total_minutes: 5
