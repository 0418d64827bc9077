input: feed
history: history
window: {column: day, days: 1}
columns: {score: score}
score_threshold: 0.5
segments: [region]
monitor: {}
evidence: {decide_by: interval, allow: [uncertain]}
checks: [{metric: recall, min: 0.8}, {metric: roc_auc, min: 0.5}]
