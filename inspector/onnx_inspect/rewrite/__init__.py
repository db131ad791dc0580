"""Rewrites: rules, their application, checking and history."""
