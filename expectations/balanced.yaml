# For jobs in which a miss and a false alarm cost about the same. F1 is high only when both are rare.
# Copy this file, and set the numbers from what your present model achieves.

- name: good on the whole
  metric: f1
  min: 0.7
  segments: [overall]

- name: usable in every segment
  metric: f1
  min: 0.5
