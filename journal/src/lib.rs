//! A segmented append-only log with group commit.
