# Compares the segments of each segmentation with one another. docs/fairness-report.md says what a pass shows.
# These criteria conflict where prevalence differs between segments: keep those that suit the decision.

# `positive` must be the favourable outcome, such as "hired". If it is the harmful one, bound the ratio to `lowest`.
- name: four-fifths rule
  metric: selection_rate
  against: highest
  min_ratio: 0.8

# Those who deserve the outcome get it equally often.
- name: equal opportunity
  metric: recall
  against: highest
  min_difference: -0.1

# With equal opportunity, this makes equalized odds.
- name: equal false alarms
  metric: fpr
  against: lowest
  max_difference: 0.1

# A positive prediction means the same in each segment.
- name: predictive parity
  metric: precision
  against: highest
  min_difference: -0.1
  severity: warning
