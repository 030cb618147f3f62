"""From label files to batches: schemes, readers, splits, versions, crops and augmentation."""
