"""Pricing: decides which price applies to a call, and computes its cost."""
