"""What the draws say: predictions, scores, diagnostics and exports."""
