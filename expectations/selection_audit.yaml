# An audit of who is selected, for `labels: none`. docs/fairness-report.md goes through it.
# It covers the config's segmentations. For sex, race and both: segments: [sex, race, [sex, race]]
# The overrides name the columns `sex` and `race`. Edit them where yours have other names.

# `positive` must be the favourable outcome, such as "hired". If it is the harmful one, bound the ratio to `lowest`.
- name: four-fifths rule
  metric: selection_rate
  # Each group's rate is divided by the highest of its segmentation. An unknown group is never that highest.
  against: highest
  # A rule of thumb. A ratio above it does not show that a selection is fair or lawful.
  min_ratio: 0.8
  evidence:
    # A smaller group is listed with its rate, and is neither judged nor compared with.
    # One whose few rows still prove a breach fails.
    min_support: 30
    allow: [low_support]
  overrides:
    # Those who did not say are counted, judged and shown, in the crossings too, and do not decide the verdict.
    - {where: {sex: null}, severity: warning, reason: sex is unknown}
    - {where: {race: null}, severity: warning, reason: race is unknown}
