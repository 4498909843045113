"""Budgets: `budget_file` reads a budgets file, and `check` checks runs against it."""
