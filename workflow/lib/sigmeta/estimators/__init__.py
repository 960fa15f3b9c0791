"""scikit-learn estimators. They do no file I/O."""
