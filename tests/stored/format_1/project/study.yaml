hypothesis: The new prompt beats the old one.
primary_metric: exact_match
smallest_change: 0.1
references: [old]
confirmation: {tag: held}
budget: {calls: 500}
models: {}
