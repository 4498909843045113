"""Integrations with third-party clients and transports, one module for each.

An integration that starts automatically has a start-up hook in `hoptrace._setup`.
"""
