# For acting on a signal: a false alarm loses money, and a miss is only a chance gone by. Precision comes first.
# Copy this file, and set the numbers from what each kind of error costs you.

- name: be right when acting
  metric: precision
  min: 0.9

# A model that almost never acts is precise and useless, so recall has a floor too.
- name: act often enough to matter
  metric: recall
  min: 0.2

- name: raise few false alarms
  metric: fpr
  max: 0.01
  severity: warning
