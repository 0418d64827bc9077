# A gate for a model that predicts incomes above $50,000 in the UCI Adult census data. See data/README.md.
input: data/adult.parquet

columns:
  label: label
  score: score
score_threshold: 0.5 # predict positive from this score up

baseline: {column: baseline} # the model in production: its predictions for the same rows

derive:
  age_band: {column: age, bins: [30, 45, 60]}
segments: [sex, race, age_band]
require: {sex: [Female, Male]}

evidence:
  min_support: 30 # fewer cases than this are not judged,
  allow: [low_support] # and do not block

checks:
  - expectations/balanced.yaml
  - {metric: precision, min: 0.65}
  - {metric: recall, min: 0.35}
  - name: no worse than production
    metric: f1
    against: baseline
    min_difference: -0.02
  - name: recall near the whole table's
    metric: recall
    against: overall
    min_difference: -0.1
    severity: warning
