"""Tables, figures and claims, drawn from results and set beside the published numbers."""
