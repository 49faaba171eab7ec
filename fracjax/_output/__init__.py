"""What users are told: how a run ended, printed summaries and progress bars."""
