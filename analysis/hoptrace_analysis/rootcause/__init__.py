"""Root-cause analysis: from a run's symptoms back to its suspects, and the verdict."""
