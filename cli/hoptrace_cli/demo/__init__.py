"""A simulated team of agents, written as a user would write it."""
