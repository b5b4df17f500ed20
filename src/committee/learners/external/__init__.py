"""Any scikit-learn estimator as a member."""
