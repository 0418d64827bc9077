input: feed
history: history
window: {column: day, days: 1}
filter: {site: ["7.0"]}
columns: {id: mail, score: score}
score_threshold: 0.5
segments: [tier, city]
monitor: {}
evidence: {decide_by: interval, allow: [uncertain]}
checks: [{metric: recall, min: 0.8, segments: [tier]}]
