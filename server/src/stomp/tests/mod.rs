mod bad_input;
mod harness;
mod messages;
mod session;
