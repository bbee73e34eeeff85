"""What a fit reports: labelled results, summaries, plots and saved files."""
