"""Finished work, and the tasks that ask for it. Nothing here imports torch."""
