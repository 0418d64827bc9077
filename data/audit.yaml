input: applicants.csv
labels: none
columns: {prediction: decision, count: n}
positive: hired
derive:
  race: {column: race_code, groups: {Asian: [4], Black: [2, 3], White: [1]}}
segments: [sex, race, [sex, race]]
checks: [../expectations/selection_audit.yaml]
