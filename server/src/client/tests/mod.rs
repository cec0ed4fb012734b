mod real_broker;
mod scripted_broker;
