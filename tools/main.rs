//! The `cairnmq` command.

fn main() {}
