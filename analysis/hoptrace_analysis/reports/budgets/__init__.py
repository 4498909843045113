"""Budgets: `budget_file` reads them, `check` checks past runs, and `live` checks the present."""
