"""Problems: the failures and findings of many runs, grouped by their cause."""
