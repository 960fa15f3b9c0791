"""Gene and pathway meta-analysis of the training cohorts. No model depends on it."""
