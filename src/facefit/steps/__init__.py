"""What each pipeline step does, with no knowledge of KFP."""
