# For screening: a miss is costly, and a false alarm only costs a second look. Recall comes first.
# Copy this file, and set the numbers from what each kind of error costs you.

- name: find the positives
  metric: recall
  min: 0.8

# Flagging everyone would find them all, so precision has a floor too.
- name: keep the second looks affordable
  metric: precision
  min: 0.2

- name: clear most negatives
  metric: specificity
  min: 0.9
  severity: warning
