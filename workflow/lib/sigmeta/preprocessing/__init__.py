"""What estimators are given: ranks or standardised values, in views. It sees no outcome."""
