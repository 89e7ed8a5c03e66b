"""From a model's outputs to an estimate, and the regressor that holds the fitted estimators."""
