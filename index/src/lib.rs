//! A copy-on-write B+tree with batched writes and a bounded page cache.
