"""Carrying finished work over to new code or libraries, where these give the same numbers."""
