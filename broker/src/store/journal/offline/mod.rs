//! What is done to a store from outside its broker.

mod overlay;
mod read_only;
mod reader_disk;
mod view;
