"""Pricing: decides which price applies to a call, and computes its cost.

The spending cap and the analysis both use it. It loads genai-prices only when a price is needed.
"""
